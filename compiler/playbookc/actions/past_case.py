"""Finds one case among the past cases, and the earlier decisions that a backtest gives it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from playbook_compiler.case_table import input_columns
from playbook_compiler.sqlgen import queries_needed
from playbook_runtime import Bundle, EvidenceRequest
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.plan import Plan
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.values import Row
from playbookc.actions.backtest import prepare
from playbookc.actions.listener import Listener
from playbookc.engines.engine import Engine
from playbookc.inputs.forms import PRESENT, GivenCase
from playbookc.measure.backtest.percase import QUERY_TIMEOUT, run_in_turn
from playbookc.measure.backtest.running import plain_errors, stage
from playbookc.measure.backtest.scratch import Scratch
from playbookc.measure.backtest.staging import BacktestCase, Cases
from playbookc.project.services import Services, needs_evidence
from playbookc.project.settings import is_cases_file
from playbookc.reports.figures import counted


class PastCase(NamedTuple):
    """A case, with the rows of each history of the playbook's own decisions."""

    case: GivenCase
    decisions: dict[str, list[Row]]


def find_case(services: Services, bundle: Bundle, wanted: str, listener: Listener) -> PastCase:
    """Return the latest case that has this id, or raise PlaybookError."""
    with _opened(services, bundle, listener) as (engine, cases):
        [found] = cases.read(str(_key_of(cases, wanted.strip(), listener)))
        if found.own_clock is None:
            listener.warn("this case has no time of its own, so it is decided as of now")
        case = GivenCase(found.inputs, found.now, found.expected_label)
        if found.own_clock is None:
            case = case._replace(time_from=PRESENT)
        return PastCase(case, _decisions(services, engine, cases, found, listener))


def with_its_past(
    services: Services, bundle: Bundle, case: GivenCase, listener: Listener
) -> PastCase | None:
    """Find a case by its inputs and its clock. None says that it is no past case."""
    if services.settings.cases is None or case.now is None:
        return None
    fields = bundle.plan.inputs
    with _opened(services, bundle, listener) as (engine, cases):
        clock = f"TIMESTAMP '{case.now.replace(tzinfo=None).isoformat()}'"
        same = [
            each
            for each in cases.read(f"SELECT pb_key {cases.valid} AND pb_now = {clock}")
            if validate_inputs(fields, each.inputs) == validate_inputs(fields, case.inputs)
        ]
        if len(same) > 1:
            listener.warn(
                f"{len(same):,} past cases are just like this; it has the first one's past"
            )
        if not same:
            return None
        return PastCase(case, _decisions(services, engine, cases, same[0], listener))


@contextmanager
def _opened(
    services: Services, bundle: Bundle, listener: Listener
) -> Iterator[tuple[Engine, Cases]]:
    settings = services.settings
    if settings.cases is None:
        raise PlaybookError("there are no past cases; name them as `cases` in playbookc.toml")
    if not services.has_evidence and (needs_evidence(bundle) or not is_cases_file(settings.cases)):
        raise PlaybookError("past cases need a database; name it as `database` in playbookc.toml")
    queries = queries_needed(bundle.plan)
    (bundle,), source, opening = prepare(services, [bundle], queries, settings.cases, listener)
    with opening() as engine, closing(Scratch()) as scratch, plain_errors():
        plans, files = [bundle.plan], settings.files
        [cases] = stage(engine, scratch, source, plans, None, files, services.clock, listener.step)
        yield engine, cases


def id_inputs(plan: Plan) -> list[str]:
    """No input is marked as the id, so return each that could be one, the likeliest first."""
    own = {x.history.own_row.input for x in plan.queries if x.history and x.history.own_row}
    names = [x.name for x in plan.inputs if x.type in ("string", "integer") and not x.never_store]
    return sorted(names, key=lambda name: (name not in own, not name.lower().endswith("id")))


def _key_of(cases: Cases, wanted: str, listener: Listener) -> int:
    columns = {column: field.name for column, field in input_columns(cases.plan).items()}
    ordered = [x for name in id_inputs(cases.plan) for x in columns if columns[x] == name]
    for column in ordered:
        [(count, key)] = cases.scratch.run(
            f"SELECT count(*), arg_max(pb_key, (pb_now, pb_key)) {cases.valid} "
            f"AND CAST({column} AS VARCHAR) = ?",
            wanted,
        )
        if count > 1:
            listener.warn(f"{count:,} past cases have this `{columns[column]}`; this is the latest")
        elif count and column != ordered[0]:
            listener.warn(f"this case was found by its `{columns[column]}`")
        if count:
            return int(key)
    [(refused,)] = cases.scratch.run(f"SELECT count(problem) FROM {cases.table}")
    unread = f"; {counted(refused, 'case')} could not be read" if refused else ""
    advice = ""
    for column in ordered[:1]:
        [(example,)] = cases.scratch.run(f"SELECT min({column}) {cases.valid}")
        if example is not None:
            advice = f"; give a case's `{columns[column]}`, such as {shorten(str(example))}"
    raise PlaybookError(f"no past case has the id {shorten(wanted)}{advice}{unread}")


def _decisions(
    services: Services, engine: Engine, cases: Cases, case: BacktestCase, listener: Listener
) -> dict[str, list[Row]]:
    """Decide the cases before this one in their turn, as a backtest does."""
    plan, most = cases.plan, services.settings.max_rows
    if not (histories := [query for query in plan.queries if query.origin == "decisions"]):
        return {}
    clock = case.now.replace(tzinfo=None)
    [(total,)] = cases.scratch.run(f"SELECT count(*) {cases.valid} AND pb_now <= ?", clock)
    for done, run in enumerate(run_in_turn(engine, cases, most)):
        listener.step("Deciding the cases before it", done, total)
        if run.key == case.key:
            break
    inputs = validate_inputs(plan.inputs, case.inputs)
    bound = {field.parameter: inputs[field.name] for field in plan.inputs}
    requests = [EvidenceRequest(x, bound, case.now, QUERY_TIMEOUT, most) for x in histories]
    return {each.query.id: cases.decisions.seen_by(case.key, each) for each in requests}
