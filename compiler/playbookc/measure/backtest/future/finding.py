"""The steps of the test, for each query in turn."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from time import monotonic

from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Query
from playbook_runtime.sql.binding import statement_for
from playbookc.engines.engine import Engine
from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.backtest.future import histories, later_times
from playbookc.measure.backtest.future.asking import Database, Row
from playbookc.measure.backtest.future.cuts import Cut, cuts_of
from playbookc.measure.backtest.future.leak import Findings, Leak
from playbookc.measure.backtest.future.rerunning import FIRST_ROUND, Rerun
from playbookc.measure.backtest.future.sample import choose
from playbookc.measure.backtest.future.statement import Reference, Statement
from playbookc.measure.backtest.future.tables import Table
from playbookc.measure.backtest.future.times import plain_name
from playbookc.measure.backtest.future.verdicts import is_a_lookup, verdict
from playbookc.measure.backtest.staging import Cases

_CASES = 200
_LATER_ROUND = 88  # cases
_SECONDS = 10  # for one query, after which it gets no further round


def examine(
    engine: Engine,
    cases: Cases,
    queries: Sequence[Query],
    max_rows: int,
    progress: Progress,
    outcomes: str | None = None,
) -> Findings:
    """Test the inputs and these queries. `outcomes` is the `Decided.table`, if there is one yet."""
    progress("Testing for the future", 0, None)
    examiner = _Examiner(engine, cases, max_rows, outcomes)
    found: list[Leak | str] = []
    if examiner.has_own_clocks:
        found += later_times.in_inputs(cases, examiner.sample)
    for query in queries:
        if query.origin == "database" and not engine.can_test_for_leaks:
            found.append(
                f"on {engine.dialect} no query is tested for hindsight, so a leak would go unseen; "
                "backtest some of the data on another engine too"
            )
        elif query.origin == "database" and examiner.sample:
            try:
                found.extend(examiner.test(query))  # which keeps what came before an error
            except EvidenceError as error:
                found.append(_untested(query, f"the test failed: {error}"))
    leaks: list[Leak] = []
    for leak in (each for each in found if isinstance(each, Leak)):
        if not any(_covers(earlier, leak) for earlier in leaks):
            leaks = [x for x in leaks if not (x.column == leak.column and _covers(leak, x))]
            leaks.append(leak)
    return Findings(leaks, list(dict.fromkeys(each for each in found if isinstance(each, str))))


class _Examiner:
    """Keeps what the queries of one playbook share."""

    def __init__(self, engine: Engine, cases: Cases, max_rows: int, outcomes: str | None) -> None:
        self._plan = cases.plan
        self.sample = choose(cases, outcomes, _CASES)
        self.has_own_clocks = any(case.now != cases.now for case in self.sample)
        self._is_past = self.has_own_clocks or cases.now < datetime.now(UTC) - timedelta(hours=1)
        self._database = cache(lambda source: Database(engine, source, max_rows))
        self._tables: dict[tuple[str | None, str], Table] = {}
        self._statements: dict[str, Statement] = {}

    def test(self, query: Query) -> Iterator[Leak | str]:
        """Yield a query's leaks and warnings, the most telling first."""
        if not self._is_past:
            is_timed = any(slot.source != "parameter" for slot in query.slots)  # and so warned of
            if not is_timed and any(
                x.times for _, x in self._places(query, self._statement(query))
            ):
                yield _untested(query, "the cases have no clock; give each its time as `now`")
            return
        if (history := query.history) and history.table:
            rows = self._table(query, f"(\n{history.table.fragments[0]}\n)", history.of)
            yield from histories.empty_windows(self._plan, query, history, rows)
            if self.has_own_clocks:
                yield from histories.early_labels(query, history, rows)
        database, rerun = self._database(query.source), None
        try:
            statement = self._statement(query)
            yield from self._blind_spots(query, statement)
            if cuts := self._cuts(query, statement):
                rerun = Rerun(database, query, statement, cuts)
            elif not self._may_show_later_times(query, statement):
                return
        except EvidenceError as error:
            yield _untested(query, f"its tables cannot be cut off: {error}")
        yield from self._run(query, database, rerun)

    def _run(self, query: Query, database: Database, rerun: Rerun | None) -> Iterator[Leak | str]:
        seen: dict[int, list[Row]] = {}
        tested, started = 0, monotonic()
        while tested < len(self.sample):
            size = _LATER_ROUND if tested else FIRST_ROUND
            cases = dict(enumerate(self.sample[tested : tested + size], tested))
            try:
                answers = database.answers(query, [(x.parameters, x.now) for x in cases.values()])
            except EvidenceError:  # whose cause is told once, with the cases that it fails
                yield _untested(query, f"it fails for {len(cases)} of the sampled cases")
                break
            seen |= {at: rows for at, rows in zip(cases, answers, strict=True) if rows is not None}
            tested += len(cases)
            try:
                if rerun:
                    rerun.test({at: case for at, case in cases.items() if at in seen}, seen)
            except EvidenceError as error:
                rerun = None
                yield _untested(query, f"its tables cannot be cut off: {error}")
            if monotonic() - started > _SECONDS and tested < len(self.sample):
                yield f"`{query.id}` is slow, so only {tested} cases were tested for hindsight"
                break
        for cut, changes in zip(rerun.cuts, rerun.changes, strict=True) if rerun else ():
            # An account that was opened today, or after the one --now, is the case's own.
            is_subject = not self.has_own_clocks or (
                cut.kind == "same day" and len(changes) < len(seen)
            )
            if changes and not (is_subject and is_a_lookup(query, seen, changes)):
                yield from filter(None, [verdict(query, cut, changes, tested)])
        if self.has_own_clocks:
            pairs = [(self.sample[at], rows) for at, rows in seen.items()]
            yield from later_times.in_rows(query, pairs, database.zone)

    def _cuts(self, query: Query, statement: Statement) -> list[Cut]:
        cuts = [
            cut
            for place, table in self._places(query, statement)
            for cut in cuts_of(query, statement, place, table)
            if cut.kind != "own row" or (self.has_own_clocks and not self._is_stored)
        ]
        # What a wider cut shows, a narrower one would show again.
        order = ["later", "same day", "perhaps later", "filled in", "label", "label row"]
        order += ["own row", "changed"]
        return sorted(cuts, key=lambda cut: order.index(cut.kind))

    @cached_property
    def _is_stored(self) -> bool:
        """Whether a live case is in its table already, as the playbook looks it up there."""
        for query in self._plan.queries:
            if query.origin != "database" or query.history or not query.baseline:
                continue
            statement = self._statement(query)
            for place, table in self._places(query, statement):
                names = {name.lower(): name for name in table.columns}
                keys = [
                    (names[x.lower()], slot)
                    for x, slot in statement.keys(place)
                    if x.lower() in names
                ]
                is_sought = query.required or any(table.is_a_key(*key) for key in keys)
                if is_sought and table.own_rows:
                    return True
        return False

    def _blind_spots(self, query: Query, statement: Statement) -> Iterator[str]:
        tables = [table for _, table in self._places(query, statement) if table.rows]
        if statement.has_hidden_tables:
            yield _untested(query, "it reads a table through a function")
        for view in sorted(statement.closed_views):
            yield _untested(query, f"the SQL of the view `{view}` cannot be read")
        for table in tables:
            for name in (name for name, form in table.times.items() if not form.is_sortable):
                yield _untested(query, f"`{table.name}.{name}` spells its times in several ways")
        if tables and not query.history and not any(table.is_dated for table in tables):
            yield _untested(
                query,
                "its tables keep no times. Each case sees them as they are today, which is sound "
                "only for values that do not change",
            )
            return
        inputs = self.sample[0].parameters
        for table in (x for x in tables if not x.is_dated and not query.history):
            # One that names no input, as a list of countries, says nothing of a case.
            if any(plain_name(name) in inputs for name in table.columns):
                yield _untested(
                    query,
                    f"`{table.name}` does not say when its rows came. Each case sees it as it is "
                    "today, which is sound only for values that do not change",
                )

    def _may_show_later_times(self, query: Query, statement: Statement) -> bool:
        """Say whether a query's rows are worth fetching, though no cut could change them."""
        meant = set(query.known_ahead)
        if history := query.history:
            meant |= {history.time.lower(), (history.known_at or "").lower()}
        may_be_later: dict[str, bool] = {}  # by the name of a stored column
        for place, table in self._places(query, statement):
            for name in table.columns:
                is_open = name in table.times and not statement.bound(place, name)
                may_be_later[name.lower()] = is_open or may_be_later.get(name.lower(), False)
        return not query.all_columns_known or any(
            may_be_later.get(name.lower(), kind in ("date", "datetime", "any"))
            for name, kind in query.columns
            if name.lower() not in meant
        )

    def _statement(self, query: Query) -> Statement:
        if query.id not in self._statements:
            database = self._database(query.source)
            self._statements[query.id] = Statement(statement_for(query, database.dialect), database)
        return self._statements[query.id]

    def _places(self, query: Query, statement: Statement) -> list[tuple[Reference, Table]]:
        return [(x, self._table(query, x.sql, x.node.name)) for x in statement.references]

    def _table(self, query: Query, sql: str, name: str) -> Table:
        table = Table(self._database(query.source), query, sql, name, self.sample)
        return self._tables.setdefault((query.source, sql), table)


def _untested(query: Query, why: str) -> str:
    return f"`{query.id}` is not fully tested for hindsight, as {why}"


def _covers(one: Leak, other: Leak) -> bool:
    """Say whether one leak says all that another does."""
    if one.query != other.query:
        return False
    if one.tainted is None:
        return True
    return other.tainted is not None and set(other.tainted) <= set(one.tainted)
