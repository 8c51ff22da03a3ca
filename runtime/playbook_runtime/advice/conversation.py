"""One run's calls to the model: their budget, their deadline and the one retry."""

from collections.abc import Sequence
from dataclasses import dataclass

from playbook_runtime.advice.message import write_retry
from playbook_runtime.advice.replies import Reading, ReplyReader, transport_taints
from playbook_runtime.advice.reply_schema import reply_schema
from playbook_runtime.errors import ModelError, describe_exception
from playbook_runtime.plan import Offer
from playbook_runtime.protocols import Exchange, Message, Model, ModelReply, ModelRequest
from playbook_runtime.run.case import Case
from playbook_runtime.tracing import Attributes, traced


@dataclass(frozen=True)
class Adviser:
    """A model, with the limits on asking it."""

    model: Model
    reader: ReplyReader
    timeout: float
    evidence_budget: int


class Conversation:
    """Whatever a model does, `ask` returns, and `failures` says what went wrong."""

    def __init__(self, adviser: Adviser, case: Case) -> None:
        self._adviser = adviser
        self._case = case
        self._may_retry = True
        self.exchanges: list[Exchange] = []
        self.taints: dict[str, None] = {}
        self.repairs: dict[str, None] = {}
        self.problems: list[str] = []
        self.prompt_cut = False  # in the call that was last answered
        self.failures: list[str] = []  # review reasons, should the run end with no verdict

    def can_call(self) -> bool:
        """Say whether `phase_budget` allows another call."""
        limit = self._case.plan.policy.max_model_calls
        return (limit is None or len(self.exchanges) < limit) and not self._case.is_late()

    def ask(self, message: str, offers: Sequence[Offer]) -> Reading:
        """Play one round. The reading is empty if no usable reply came."""
        self.failures = []
        reading = self._call(message, offers)
        unusable = reading.problem is not None and not (reading.requests and offers)
        if unusable and self._may_retry:
            self._may_retry = False
            reading = self._call(write_retry(message, reading.problem or ""), offers)
        return reading

    def _call(self, message: str, offers: Sequence[Offer]) -> Reading:
        case, adviser = self._case, self._adviser
        if not self.can_call():
            return self._fail("budget_exhausted", "`phase_budget` allows no further call")
        request = ModelRequest(
            system=case.plan.prompt.system,
            messages=(Message("user", message),),
            schema=reply_schema(case.plan, offers),
            timeout=min(adviser.timeout, case.seconds_left()),
        )
        try:
            reply = traced("playbook.model", _complete, _usage)(adviser.model, request)
        except Exception as error:
            problem = describe_exception(error)
            self.exchanges.append(Exchange(request, None, problem))
            self.taints.update(dict.fromkeys(transport_taints(problem)))
            # An adapter may give up a moment before the deadline that it was handed.
            late = case.is_late(margin=0.02)
            return self._fail("budget_exhausted" if late else "model_error", problem)
        self.exchanges.append(Exchange(request, reply))
        self.prompt_cut = reply.prompt_cut
        if reply.prompt_cut:
            self.problems.append(
                f"its server seems to have read only {reply.input_tokens:,} tokens of the prompt; "
                "give the model a larger context, or lower the setting `evidence_budget`"
            )
        if reply.fault is not None:
            reading = Reading(problem=reply.fault)
        else:
            reading = adviser.reader.read(reply.text, case.texts, case.executed)
        self.taints.update(dict.fromkeys(reading.taints))
        self.repairs.update(dict.fromkeys(reading.repairs))
        if reading.verdict is None and (reading.problem or reading.declined):
            self._fail("no_verdict", reading.problem or "the model declined to decide")
        return reading

    def _fail(self, reason: str, problem: str) -> Reading:
        self.failures.append(reason)
        self.problems.append(problem)
        return Reading()


def _usage(reply: ModelReply, *_: object) -> Attributes:
    return {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}


def _complete(model: Model, request: ModelRequest) -> ModelReply:
    if getattr(model, "inline", False):
        reply = model.complete(request)
    else:
        from playbook_runtime import workers

        try:
            reply = workers.start(lambda: model.complete(request)).result(request.timeout)
        except TimeoutError:
            raise ModelError(f"timed out after {request.timeout:.3g} s") from None
    reply = ModelReply(reply) if isinstance(reply, str) else reply
    if not (isinstance(reply, ModelReply) and isinstance(reply.text, str)):
        raise ModelError("`complete` should return text or a ModelReply")
    return reply
