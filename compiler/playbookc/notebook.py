"""`backtest`, `try` and `learn` as functions, with reports that show themselves in Jupyter."""

import html
import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import click

from playbook_runtime import Bundle, open_evidence
from playbook_runtime.adapters.databases.options import is_utc
from playbook_runtime.errors import PlaybookError, shorten, visible
from playbook_runtime.files import StrPath
from playbook_runtime.values import convert
from playbookc.actions import backtest as backtesting
from playbookc.actions import learn as learning
from playbookc.actions import trial
from playbookc.actions.drafts import Draft, open_draft
from playbookc.actions.listener import Listener
from playbookc.inputs.cases import CasesError
from playbookc.project.new_rules import with_rules
from playbookc.project.revisions import load_version
from playbookc.project.services import Flags, Services
from playbookc.project.workspace import load_playbook, one_playbook, tell_warnings
from playbookc.reports.figures import counted
from playbookc.reports.pages.summaries import backtest_page, rule_search_page
from playbookc.reports.terminal.backtest import render_summary
from playbookc.reports.terminal.rule_search import render_learn, render_try

Evidence = StrPath | Mapping[str, Any] | None
_QUIET_SECONDS = 10  # between two lines of progress


class Report:
    """What one of the functions found."""

    def __init__(
        self,
        summary: Mapping[str, Any],
        as_text: Callable[[Any], str],
        as_page: Callable[[Any], str],
        outcomes: bytes,
        new_rules: Collection[str] | None = None,
    ) -> None:
        self._summary = summary
        self._as_text, self._as_page = as_text, as_page
        self._outcomes, self._new_rules = outcomes, new_rules

    @property
    def summary(self) -> Mapping[str, Any]:
        """What the command's `--format json` prints."""
        return self._summary

    @property
    def warnings(self) -> list[str]:
        """Those of the playbook and of the cases."""
        return list(self.summary["warnings"])

    @cached_property
    def cases(self) -> Any:
        """An Arrow table of every case, in order, with its own columns and its outcome."""
        try:
            import pyarrow
            from pyarrow import parquet
        except ImportError:
            raise PlaybookError("`cases` is an Arrow table; run `pip install pyarrow`") from None
        table = parquet.ParquetFile(pyarrow.BufferReader(self._outcomes)).read()
        if self._new_rules is None:
            return table
        hits = [False] * len(table)
        if new := set(self._new_rules):
            matches = table["shadow_matches"].to_pylist()
            hits = [not new.isdisjoint(each.split(", ")) for each in matches]
        own = "hit"  # as in `--out`, it is the cases' column that gives way
        while own in table.column_names:
            own = f"case_{own}"
        table = table.rename_columns([own if x == "hit" else x for x in table.column_names])
        return table.append_column("hit", pyarrow.array(hits, pyarrow.bool_()))

    def to_html(self) -> str:
        """Return the page that `--report` writes."""
        return self._as_page(self.summary)

    def _repr_html_(self) -> str:
        # In a frame of its own, the page keeps its styles to itself and can run no script.
        size = "width:100%;height:44em;border:0;resize:vertical"
        page = html.escape(self.to_html())
        return f'<iframe sandbox="" title="Report" style="{size}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        warnings = [f"warning: {visible(each)}" for each in self.warnings]
        return "\n".join([*warnings, click.unstyle(self._as_text(self.summary))])


def backtest(
    playbook: StrPath | Bundle,
    cases: Any = None,
    *,
    evidence: Evidence = None,
    against: StrPath | Bundle | None = None,
    clock: str | None = None,
    now: datetime | str | None = None,
    weight: str | None = None,
    entity: str | None = None,
    explain: bool = False,
) -> Report:
    """Show what the rules would have done to past cases. No model is called.

    `cases` is a data frame, a file, a table's name or a SELECT. `evidence` is frames by their
    tables' names, a folder or a database. Either may be left to playbookc.toml.
    """
    _require_playbook("playbook", playbook)
    if against is not None:
        _require_playbook("against", against)
    _require_text_or_none(weight=weight, entity=entity)
    near = Path() if isinstance(playbook, Bundle) else one_playbook(Path(playbook))
    heard = _Notebook()
    bundle = playbook if isinstance(playbook, Bundle) else load_playbook(near, heard.warn)
    if against is not None and not isinstance(against, Bundle):
        against = load_version(Path(against), near, heard.warn)
    with _opened(near, cases, evidence, clock) as (services, given, out):
        summary = backtesting.backtest(
            services, bundle, given, against=against, out=out, now=_time(now), weight=weight,
            entity=entity, explain=explain, listener=heard,
        )  # fmt: skip
        outcomes = out.read_bytes()
    if refused := summary["statuses"]["refused"]:  # where the command would exit with 1
        first = summary["examples"]["refused"][0]
        such = f"such as case {first['case']}: {first['problem']}"
        summary["warnings"].append(f"{counted(refused, 'case')} cannot be read, {such}")
    return Report(heard.with_warnings(summary), render_summary, backtest_page, outcomes)


def try_condition(
    playbook: StrPath,
    condition: str,
    cases: Any = None,
    *,
    evidence: Evidence = None,
    label: str | None = None,
    clock: str | None = None,
    now: datetime | str | None = None,
) -> Report:
    """Show what a condition would have matched. `cases` and `evidence` are as in `backtest`."""
    _require_text(condition=condition)
    _require_text_or_none(label=label)
    draft = _draft(playbook, heard := _Notebook())
    with _opened(draft.path, cases, evidence, clock) as (services, given, out):
        summary = trial.try_condition(
            services, draft, condition, given, label=label, now=_time(now), out=out, listener=heard
        )
        outcomes = out.read_bytes()
    page = partial(rule_search_page, "try")
    return Report(heard.with_warnings(summary), render_try, page, outcomes, [trial.tried_id(draft)])


def learn(
    playbook: StrPath,
    cases: Any = None,
    *,
    evidence: Evidence = None,
    label: str | None = None,
    precision: float = 0.95,
    max_rules: int = 10,
    max_tests: int = 4,
    max_cases: int | None = None,
    ignore: Sequence[str] = (),
    allow: Sequence[str] = (),
    entity: str | None = None,
    clock: str | None = None,
    now: datetime | str | None = None,
) -> Report:
    """Propose short rules for the cases that today's rules miss. No file is changed.

    `cases` and `evidence` are as in `backtest`.
    """
    _require_text_or_none(label=label, entity=entity)
    _require_within("precision", precision, 0.0, 1.0)
    _require_within("max_rules", max_rules, 1, 50)
    _require_within("max_tests", max_tests, 1, 8)
    if max_cases is not None:
        _require_within("max_cases", max_cases, 200, 10**7)
    ignore, allow = ([each] if isinstance(each, str) else list(each) for each in (ignore, allow))
    draft, moment = _draft(playbook, heard := _Notebook()), _time(now)
    with _opened(draft.path, cases, evidence, clock) as (services, given, out):
        summary = learning.learn(
            services, draft, given, precision, label=label, max_rules=max_rules,
            max_tests=max_tests, ignore=ignore, allow=allow, entity=entity, most_cases=max_cases,
            now=moment, listener=heard,
        )  # fmt: skip
        # The search may have seen only a sample, so a backtest marks every case.
        found = {rule["rule_id"]: rule["condition"] for rule in summary["rules"]}
        added = [
            {"rule_id": name, "condition": text, "outcome": summary["label"], "status": "shadow"}
            for name, text in found.items()
            if name not in draft.checked.rule_ids
        ]
        if added:
            draft = draft.with_text(with_rules(draft.root, added))
        backtesting.backtest(services, draft.bundle, given, out=out, now=moment, listener=heard)
        outcomes = out.read_bytes()
    page = partial(rule_search_page, "learn")
    return Report(heard.with_warnings(summary), render_learn, page, outcomes, found)


class _Notebook(Listener):
    """Writes below the cell. Python's own warnings show only once, and notebooks often hide all."""

    def __init__(self) -> None:
        self._warnings: list[str] = []
        self._last_said = monotonic()

    def warn(self, message: str) -> None:
        self._warnings.append(message)

    def step(self, name: str, done: int = 0, total: int | None = None) -> None:
        if monotonic() - self._last_said >= _QUIET_SECONDS:
            self._last_said = monotonic()
            print(visible(name) + (f": {done:,} of {total:,}" if total else ""), file=sys.stderr)

    def with_warnings(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        """Log every warning, and return the summary with them all."""
        warnings = list(dict.fromkeys([*self._warnings, *summary["warnings"]]))
        for each in warnings:
            logging.getLogger("playbookc").warning("warning: %s", visible(each))
        return {**summary, "warnings": warnings}


class _Work(NamedTuple):
    services: Services
    cases: str
    out: Path  # for the outcomes, until the work is closed


@contextmanager
def _opened(near: Path, cases: Any, evidence: Evidence, clock: str | None) -> Iterator[_Work]:
    """Put any frames where the actions can read them, until the block ends."""
    _require_text_or_none(clock=clock)
    frames = None
    with Services(near, Flags(clock=clock)) as services:
        folder = services.enter_context(tempfile.TemporaryDirectory(prefix="playbook-"))
        if isinstance(evidence, Mapping):
            frames = services.enter_context(open_evidence(evidence))
            services.use_database(frames.name)
        elif isinstance(evidence, str | os.PathLike):
            services.use_database(os.fspath(evidence))
        elif evidence is not None:
            raise PlaybookError(
                '`evidence` should be tables by name, like {"payments": frame}, a folder or '
                f"a database's URL, but is a `{type(evidence).__name__}`"
            )
        if cases is None and (cases := services.settings.cases) is None:
            raise PlaybookError("say which cases to use: give `cases`, or that setting")
        copy = os.path.join(folder, "cases.parquet")
        if not isinstance(cases, str | os.PathLike):
            from playbook_runtime.adapters.files.frames import save_frame

            # Its times are read as the evidence's are, or a case might see its own future.
            zone = services.zone_of(services.database)
            zone = None if zone is None or is_utc(zone) else zone
            save_frame(cases, copy, "`cases`", cut=frames is None, zone=zone)
            cases = copy
        try:
            yield _Work(services, os.fspath(cases), Path(folder, "outcomes.parquet"))
        except CasesError as error:
            raise CasesError(re.sub(f"{re.escape(copy)}`:?", "cases`", str(error))) from None
        except PlaybookError as error:
            if frames:
                frames.reword(error)
            elif not services.database and "give --db" in str(error):
                advice = 'give `evidence`, like {"payments": frame}'
                raise PlaybookError(str(error).replace("give --db", advice)) from None
            raise


def _draft(playbook: StrPath, listener: Listener) -> Draft:
    _require_playbook("playbook", playbook)
    if isinstance(playbook, Bundle):
        raise PlaybookError("a bundle takes no new rule; name the playbook that it was built from")
    draft = open_draft(Path(playbook))
    tell_warnings(draft.diagnostics, listener.warn)
    return draft


def _time(now: datetime | str | None) -> datetime | None:
    try:
        moment: datetime | None = convert(now, "datetime")
    except ValueError as error:
        raise PlaybookError(f"`now` {error}") from None
    return moment


def _require_playbook(name: str, value: object) -> None:
    if not isinstance(value, str | os.PathLike | Bundle):
        raise PlaybookError(f"`{name}` should be a path, but is a `{type(value).__name__}`")


def _require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            raise PlaybookError(f"`{name}` should be text, but is of type `{type(value).__name__}`")


def _require_text_or_none(**arguments: object) -> None:
    _require_text(**{name: value for name, value in arguments.items() if value is not None})


def _require_within(name: str, value: Any, least: float, most: float) -> None:
    is_whole = isinstance(least, int)
    if not isinstance(value, int if is_whole else int | float) or not least <= value <= most:
        wanted = f"a {'whole ' if is_whole else ''}number from {least:,.0f} to {most:,.0f}"
        raise PlaybookError(f"`{name}` should be {wanted}, but is {shorten(value)}")
