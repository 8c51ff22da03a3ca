"""What a backtest returns."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Self

from playbook_compiler.case_table import read_hits
from playbook_runtime.files import StrPath
from playbook_runtime.plan import Rule
from playbook_runtime.sql.lexing import quote_name, quote_text
from playbookc.measure.backtest.changes import Changes
from playbookc.measure.backtest.deciding import Decided, Progress, listed_ids
from playbookc.measure.backtest.examples import values_read
from playbookc.measure.backtest.out_file import write_cases
from playbookc.measure.backtest.routes import Router
from playbookc.reports.backtest import BacktestReport

_ADDED = {
    "hard_rule_triggered": "new.rule",
    "label": "new.label",
    "status": "new.status",
    "problem": "new.problem",
}
_AGAINST = {"old_rule": "old.rule", "old_label": "old.label", "old_status": "old.status"}


class CaseOutcome(NamedTuple):
    """One case. `hits` has every matching rule; `problem` is why it is undecided or refused."""

    status: Literal["rule", "model", "default", "undecided", "refused"]
    rule: str | None
    label: str | None
    hits: tuple[str, ...]
    problem: str | None
    tags: tuple[str, ...] = ()
    assumed_rules: tuple[str, ...] = ()


class Backtest:
    """A finished backtest. `summary` is JSON data; the outcomes last until it is closed."""

    def __init__(self, decided: Decided, changes: Changes | None, summary: BacktestReport) -> None:
        self._changes = changes
        self._decided = decided
        self._scratch = decided.cases.scratch
        self.summary = summary

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Drop the outcomes."""
        self._scratch.close()

    def outcomes(self) -> Iterator[CaseOutcome]:
        """Yield each case's outcome, in the cases' order."""
        rules = self._decided.cases.plan.rules
        select = (
            f"SELECT status, rule, label, hits, problem, tags, assumed FROM {self._decided.table}"
        )
        rows = self._scratch.stream(f"{select} ORDER BY pb_key")
        for status, rule, label, hits, problem, *lists in rows:
            matched = tuple(
                rules[position].id for position in read_hits(hits) if position < len(rules)
            )
            tags, assumed = (tuple(listed_ids(each)) for each in lists)
            yield CaseOutcome(status, rule, label, matched, problem, tags, assumed)

    def write(
        self, path: StrPath, explain: bool = False, progress: Progress = lambda *_: None
    ) -> list[str]:
        """Write the cases and outcomes as CSV or Parquet, whole or not at all. Return any warnings.

        `explain` adds the rules that matched and what they read, so it needs the engine still open.
        """
        given_cases = self._decided.cases.given_cases
        added, joins = _ADDED, f"{self._decided.table} AS new"
        plan = self._decided.cases.plan
        if plan.shadow_rules:
            added = added | {"shadow_matches": _matching(plan.shadow_rules, len(plan.rules))}
        if self._changes is not None:
            added = added | _AGAINST
            joins += f" JOIN {self._changes.old.table} AS old ON old.pb_key = new.pb_key"
        if any(rule.on_failure != "review" for rule in plan.rules + plan.tags):
            added = added | {"assumed_rules": "new.assumed"}
        sides = {"new": self._decided} | ({"old": self._changes.old} if self._changes else {})
        if any(decided.cases.plan.tags for decided in sides.values()):
            for side, decided in sides.items():
                prefix = "old_" if side == "old" else ""
                added = added | {f"{prefix}tags": f"{side}.tags"}
                added[f"{prefix}actions"] = f"coalesce({side}_acts.actions, '')"
                joins += f" LEFT JOIN {self._actions(decided)} AS {side}_acts"
                joins += f" ON {side}_acts.pb_key = new.pb_key"
        if explain:
            added = added | {"matching_rules": _matching(plan.rules, 0), "values": "why.text"}
            joins += f" LEFT JOIN {self._values(progress)} AS why ON why.pb_key = new.pb_key"
        if explain and self._changes is not None:
            added = added | {"change": "moved.kind"}
            joins += f" LEFT JOIN ({self._changes.moved}) AS moved ON moved.pb_key = new.pb_key"
        own = zip(given_cases.names, given_cases.cells, strict=True)
        # The given cases are in order already, so only their outcomes need sorting.
        values = ", ".join(f"{value} AS {quote_name(name)}" for name, value in added.items())
        outcomes = f"SELECT {values} FROM {joins} ORDER BY new.pb_key"
        rows = f"FROM {given_cases.table} POSITIONAL JOIN ({outcomes}) AS outcome"
        return write_cases(
            self._scratch, path, own, {x: f"outcome.{quote_name(x)}" for x in added}, rows
        )

    def _actions(self, decided: Decided) -> str:
        """Return SQL for each case's `actions`, which are worked out once for cases alike."""
        router, alike = Router(decided.cases.plan), "rule, label, status, tags"
        groups = self._scratch.run(f"SELECT min(pb_key), {alike} FROM {decided.table} GROUP BY ALL")
        actions = self._scratch.source(
            {"leader": "BIGINT", "actions": "VARCHAR"},
            ((leader, ", ".join(router.treatment(*cells)[0])) for leader, *cells in groups),
        )
        leaders = f"SELECT pb_key, min(pb_key) OVER (PARTITION BY {alike}) AS leader"
        return f"(FROM ({leaders} FROM {decided.table}) JOIN {actions} USING (leader))"

    def _values(self, progress: Progress) -> str:
        """Run each case that a rule or a tag matched, and return SQL for what they read."""
        plan = self._decided.cases.plan
        matched = f"FROM {self._decided.table} WHERE hits <> '' OR tags <> ''"
        tried = plan.rules + plan.shadow_rules
        [(total,)] = self._scratch.run(f"SELECT count(*) {matched}")

        def rows() -> Iterator[tuple[int, str]]:
            found = self._scratch.stream(f"SELECT hits {matched} ORDER BY pb_key")
            runs = self._decided.rerun(f"SELECT pb_key {matched}")
            for done, ((hits,), run) in enumerate(zip(found, runs, strict=True), 1):
                progress("Explaining", done, total)
                rules = [tried[position] for position in read_hits(hits)]
                rules += [tag for tag in plan.tags if tag.id in run.result.tags]
                values = {rule.id: values_read(rule, plan, run) for rule in rules}
                # A lone surrogate becomes its JSON escape.
                text = json.dumps(values, ensure_ascii=False).encode(errors="backslashreplace")
                yield run.key, text.decode()

        return self._scratch.source({"pb_key": "BIGINT", "text": "VARCHAR"}, rows())


def _matching(rules: Sequence[Rule], first: int) -> str:
    each = [
        f"CASE WHEN contains(',' || new.hits, ',{at},') THEN {quote_text(rule.id)} END"
        for at, rule in enumerate(rules, first)
    ]
    return f"concat_ws(', ', {', '.join(each) or 'NULL'})"
