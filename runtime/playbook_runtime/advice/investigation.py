"""The rounds of an investigation: ask, fetch what the model asked for, apply the rules again."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

from playbook_runtime.advice.conversation import Adviser, Conversation
from playbook_runtime.advice.knowledge import Library, Withhold
from playbook_runtime.advice.message import Cut, write_message
from playbook_runtime.advice.replies import BLOCKING_TAINTS, Reading, Verdict
from playbook_runtime.expressions.interpreter import Truth
from playbook_runtime.plan import Note, Offer
from playbook_runtime.run.case import Case
from playbook_runtime.run.confidence import Opinion, measure_confidence
from playbook_runtime.run.decision import Advice
from playbook_runtime.run.deep_dives import run_deep_dives
from playbook_runtime.run.rules import RuleBook, Ruling


class Investigation:
    """Nothing here can set a label. It only gathers evidence and records a verdict."""

    def __init__(
        self,
        case: Case,
        rules: RuleBook,
        library: Library,
        adviser: Adviser,
        withhold: Withhold | None = None,
    ) -> None:
        self._case = case
        self._policy = case.plan.policy
        self._rules = rules
        self._library = library
        self._withhold = withhold
        self._budget = adviser.evidence_budget
        self._recorded = bool(getattr(adviser.model, "recorded", False))
        self._queries_left = self._policy.max_additional_queries
        self.conversation = Conversation(adviser, case)
        self.reading = Reading()  # of the last round
        self.cuts: list[Cut] = []  # what the last round left out
        self.notes: dict[Note, int] = {}  # shown in any round, with their scores

    def run(self, ruling: Ruling, always_ask: bool) -> Ruling:
        """Play the rounds, and return the ruling on all the evidence gathered."""
        for round in range(1, self._policy.max_rounds + 1):
            if ruling.rule is not None and ruling.rule.bypass_model and not always_ask:
                break
            is_last = round == self._policy.max_rounds or self._is_last_call()
            offers = [] if is_last or ruling.rule else self._offers()
            self.reading = self.conversation.ask(self._message(ruling, offers), offers)
            if not self.reading.requests or self._is_settled(ruling):
                break
            if is_last or not self.conversation.can_call():
                if self.reading.verdict is None:
                    self.conversation.failures += ["no_verdict", "budget_exhausted"]
                    self.conversation.problems.append(
                        "it asked for evidence, but no round was left"
                    )
                break
            if ruling.rule is None:
                ruling = self._gather(self._granted(self.reading.requests, offers), ruling)
        return ruling

    def advice(self) -> Advice:
        """Return what the model's part comes to, once `run` has ended."""
        verdict = self.reading.verdict
        label = None if verdict is None else verdict.verdict
        saw_part = bool(self.cuts) or self.conversation.prompt_cut
        lacked = verdict is not None and (verdict.critical_evidence_missing or saw_part)
        return Advice(label, self._opinion(), self._review_reasons(), lacked, self._record())

    def _review_reasons(self) -> list[str]:
        """Say why the verdict, or the lack of one, needs a person."""
        if self.reading.verdict is None:
            return list(dict.fromkeys(self.conversation.failures)) or ["no_verdict"]
        reasons = ["conflicting_verdicts"] if self.reading.conflicting else []
        if not set(BLOCKING_TAINTS).isdisjoint(self.reading.taints):
            reasons.append("tainted_reply")
        return reasons

    def _opinion(self) -> Opinion | None:
        """Return what the verdict, if there is one, contributes to confidence."""
        verdict = self.reading.verdict
        return None if verdict is None else _opinion_of(verdict, self._case)

    def _record(self) -> dict[str, Any]:
        """Return the model's part of the result, by field."""
        conversation, verdict = self.conversation, self.reading.verdict
        replies = [exchange.reply for exchange in conversation.exchanges if exchange.reply]
        return {
            "verdict": None if verdict is None else verdict.to_dict(),
            "model_calls": len(conversation.exchanges),
            "model_problems": conversation.problems,
            "replies_recorded": self._recorded and bool(replies),
            "usage": {
                "input_tokens": sum(reply.input_tokens for reply in replies),
                "output_tokens": sum(reply.output_tokens for reply in replies),
            },
            "taints": list(conversation.taints),
            "repairs": list(conversation.repairs),
            "knowledge": [
                {"slug": note.slug, "score": score, "claim": note.claim, "path": note.path}
                for note, score in self.notes.items()
            ],
            "cut_evidence": [cut._asdict() for cut in self.cuts if conversation.exchanges],
            "exchanges": tuple(conversation.exchanges),
        }

    def _is_last_call(self) -> bool:
        limit = self._policy.max_model_calls
        return limit is not None and len(self.conversation.exchanges) + 1 >= limit

    def _is_settled(self, ruling: Ruling) -> bool:
        opinion = self._opinion()
        if opinion is None or ruling.rule is not None:
            return opinion is not None
        return measure_confidence(self._case, opinion).score >= self._policy.target_confidence

    def _room(self) -> int:
        return int(min(self._queries_left, self._case.queries_left()))

    def _offers(self) -> list[Offer]:
        case, stop_if = self._case, self._policy.stop_if
        if not self._room() or (stop_if and case.interpreter().truth(stop_if) is Truth.TRUE):
            return []
        open_ids = {
            query.id
            for query in case.plan.queries
            if query.id not in case.executed and case.can_serve(query)
        }
        return [offer for offer in case.plan.prompt.offers if offer.query in open_ids]

    def _granted(self, requests: Sequence[str], offers: Sequence[Offer]) -> list[str]:
        """Keep the requests that name an offered query, by its id alone or with its version."""
        versions = {query.id: query.version for query in self._case.plan.queries}
        spellings = {offer.query: offer.query for offer in offers}
        spellings |= {f"{name}@{versions[name]}": name for name in spellings}
        asked = [spellings.get(request.strip().lower()) for request in requests]
        return list(dict.fromkeys(filter(None, asked)))[: self._room()]

    def _gather(self, ids: list[str], ruling: Ruling) -> Ruling:
        case = self._case
        case.run_queries(ids)
        self._queries_left -= len(ids)
        if self._policy.stop_if_no_new_evidence and not any(case.rows.get(name) for name in ids):
            self._queries_left = 0
        if ids and (ruling := self._rules.apply(case)).rule is None:
            run_deep_dives(case)
            ruling = self._rules.apply(case)
        return ruling

    def _message(self, ruling: Ruling, offers: Sequence[Offer]) -> str:
        matched = [] if ruling.rule is None else [ruling.rule.id, ruling.rule.description]
        hidden = () if self._withhold is None else self._withhold(self._case.texts())
        chosen = self._library.select(chain(self._case.texts(), matched), hidden)
        self.notes.update(chosen)
        most = min(self._room(), len(offers))
        notes = [note for note, _ in chosen]
        message, self.cuts = write_message(self._case, notes, offers, most, self._budget)
        return message


def _opinion_of(verdict: Verdict, case: Case) -> Opinion:
    """Count the verdict's evidence as it was given: splitting an item adds no weight."""
    supporting = len(verdict.supporting_as_given)
    if case.plan.scoring.require_citations:
        with_rows = {query for query, rows in case.rows.items() if rows}
        distinct = {tuple(re.findall(r"\w+", item.lower())) for item in verdict.supporting_as_given}
        supporting = sum(not with_rows.isdisjoint(words) for words in distinct)
    items = supporting + len(verdict.contradicting_as_given)
    agreement = supporting / items if items else 0.5
    return Opinion(
        u_llm=verdict.u_llm,
        agreement=agreement / 2 if verdict.has_contradictory_signals else agreement,
        evidence_missing=verdict.critical_evidence_missing,
        edge_case=verdict.is_edge_case,
    )
