"""Says which past cases each rule matches, again and again as a playbook is edited.

The cases stay loaded in this process, so a front end asks through a worker that it keeps.
"""

import atexit
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from playbook_compiler.case_table import all_tried
from playbook_compiler.checker.checker import Checked
from playbook_compiler.checker.resolve import RULES
from playbook_compiler.documents.tree import Scalar
from playbook_runtime.adapters.files.names import format_of
from playbook_runtime.errors import PlaybookError
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.text.folding import keeping_folds
from playbookc.actions.drafts import Draft, draft_of, open_cases
from playbookc.actions.listener import SILENT, Listener
from playbookc.measure.backtest.percase import rulings_of
from playbookc.measure.backtest.running import plain_errors
from playbookc.measure.backtest.statement import OFFER
from playbookc.measure.backtest.unseen_evidence import UnseenEvidence
from playbookc.measure.learning.sets import members
from playbookc.measure.matches.outcomes import LoadedCases, Outcomes, listed, require_agreement
from playbookc.measure.matches.showing import other_inputs, own_ids, samples_of, what_it_read
from playbookc.project.services import Services
from playbookc.project.settings import Settings, is_cases_file
from playbookc.project.workspace import analyse_playbook
from playbookc.reports.figures import share
from playbookc.reports.matches import (
    PAGE,
    Listing,
    MatchReport,
    Page,
    RuleMatches,
    ShownCase,
    Which,
)

_SAMPLED = 30  # cases
_FOLDS = 250_000  # texts; folding them is most of the cost of a word test


class Question(NamedTuple):
    """A change in `reloads` has the cases loaded again. `version` comes back in the report."""

    path: Path
    unsaved: Mapping[Path, str]
    listings: Sequence[Listing] = ()
    wants_samples: bool = False
    reloads: int = 0
    version: object = None


class _Matched(NamedTuple):
    """A rule and its sets of cases."""

    rule: Rule
    cases: dict[Which, int]
    in_force: int
    earlier: int


class Matcher(ExitStack):
    """Holds one playbook's cases, and loads them again when anything but its rules has changed."""

    def __init__(self) -> None:
        super().__init__()
        self._loaded: LoadedCases | None = None
        self._loaded_from: object = None

    def answer(self, question: Question, listener: Listener = SILENT) -> MatchReport:
        """Raises CompileError, or another PlaybookError if the cases cannot be read."""
        draft = draft_of(question.path, analyse_playbook(question.path, question.unsaved, "none"))
        plan = _with_rules_that_are_off(draft, {each.rule_id for each in question.listings})
        services = Services(question.path)
        origin = question.path, question.reloads, _all_but_rules(plan, services)
        if self._loaded and origin == self._loaded_from:
            self._loaded.source.progress = listener.step
            # The data may have changed or the connection dropped, which a new start will settle.
            with suppress(PlaybookError), plain_errors():
                return _report(self._loaded, draft, plan, question)
        loaded = self._load(services, draft, listener)
        self._loaded_from = origin
        with plain_errors():
            try:
                return _report(loaded, draft, plan, question)
            except PlaybookError as error:
                loaded.use_runs_alone(str(error).removesuffix(f"; {OFFER}"))
            return _report(loaded, draft, plan, question)

    def _load(self, services: Services, draft: Draft, listener: Listener) -> LoadedCases:
        self._loaded = None
        with suppress(Exception):  # a connection that has dropped may not close cleanly
            self.close()
        if not (cases := services.settings.cases):
            raise PlaybookError("the settings name no past cases; give `cases` in playbookc.toml")
        with ExitStack() as stack:
            stack.enter_context(services)
            source = stack.enter_context(open_cases(services, draft, cases, None, listener))
            if (zone := services.local_zone(draft.bundle)) and is_cases_file(cases):
                source.cases.check_zone(zone)
            loaded = LoadedCases(source)
            stack.enter_context(keeping_folds(_FOLDS))
            self.push(stack.pop_all())
        self._loaded = loaded
        return loaded


_MATCHER = Matcher()
atexit.register(_MATCHER.close)


def find_matches(question: Question, listener: Listener = SILENT) -> MatchReport:
    """Answer from the cases that this process holds."""
    return _MATCHER.answer(question, listener)


def data_files(settings: Settings) -> list[tuple[str, int, int]]:
    """Return each file of cases or evidence, with its size and the time of its last change."""
    found = []
    for location in filter(None, [settings.cases, settings.database, *settings.sources.values()]):
        for path in _files_at(re.sub(r"^\w+:///", "", location)):
            with suppress(OSError, ValueError):  # a URL, a table or a SELECT
                status = os.stat(path)
                found.append((path, status.st_size, status.st_mtime_ns))
    # Merely opening a database may leave an empty log beside it.
    return sorted(each for each in found if each[1])


def _files_at(location: str) -> Iterator[str]:
    if not os.path.isdir(location):
        yield from (location, f"{location}-wal", f"{location}.wal")
    for folder, inner, names in os.walk(location) if os.path.isdir(location) else ():
        inner[:] = [name for name in inner if not name.startswith(".")]
        yield from (os.path.join(folder, name) for name in names if format_of(name))


def _all_but_rules(plan: Plan, services: Services) -> object:
    queries = [query._replace(columns=()) for query in plan.queries]
    dived = {query for dive in plan.deep_dives for query in dive.queries}
    settings = services.settings
    data = settings, services.column_types(), data_files(settings)
    return plan.inputs, queries, dived, plan.default_label, data


def _with_rules_that_are_off(draft: Draft, wanted: set[str]) -> Plan:
    """Return the plan with any of these rules that is off as a shadow rule."""
    plan, checked = draft.bundle.plan, draft.checked
    off = wanted - {rule.id for rule in plan.rules + plan.shadow_rules}
    added = (
        Rule(name, checked.conditions[*RULES, at, "condition"], _outcome(draft, at), "")
        for at, name in enumerate(checked.rule_ids)
        if name in off
    )
    return plan._replace(shadow_rules=(*plan.shadow_rules, *added))


def _outcome(draft: Draft, position: int) -> str:
    outcome = draft.root.at(*RULES, position, "outcome")
    assert isinstance(outcome, Scalar)
    return outcome.text


def _report(loaded: LoadedCases, draft: Draft, plan: Plan, question: Question) -> MatchReport:
    outcomes = loaded.outcomes(plan)
    rules, pages = {}, {}
    for each in _matched(loaded, outcomes, draft.checked):
        count = {which: cases.bit_count() for which, cases in each.cases.items()}
        right, wrong = count["right"], count["wrong"]
        rules[each.rule.id] = RuleMatches(
            label=each.rule.label or None,
            hits=count["all"],
            right=right,
            wrong=wrong,
            missed=count["missed"],
            undecided=count["undecided"],
            in_force=each.in_force.bit_count(),
            earlier=(each.cases["all"] & each.earlier).bit_count(),
            decided=(each.in_force & ~each.earlier & ~outcomes.undecided).bit_count(),
            precision=share(right, right + wrong),
            recall=share(right, right + count["missed"]),
        )
        for listing in (x for x in question.listings if x.rule_id == each.rule.id):
            pages[listing] = _page(loaded, outcomes, each, listing)
    return MatchReport(
        version=question.version,
        cases=loaded.truths.size,
        labelled=loaded.labelled.bit_count(),
        undecided=outcomes.undecided.bit_count(),
        refused=loaded.refused.bit_count(),
        rules=rules,
        leaks=outcomes.leaks,
        warnings=outcomes.warnings,
        pages=pages,
        samples=_samples(loaded, outcomes, draft) if question.wants_samples else None,
    )


def _matched(loaded: LoadedCases, outcomes: Outcomes, checked: Checked) -> Iterator[_Matched]:
    """Yield the rules in the order written, and then the tags."""
    plan, earlier = outcomes.plan, 0
    tried = list(zip(all_tried(plan), outcomes.hits, strict=True))
    first_tag = len(tried) - len(plan.tags)
    live = {rule.id: (rule, hits) for rule, hits in tried[: len(plan.rules)]}
    shadow = {rule.id: (rule, hits) for rule, hits in tried[len(plan.rules) : first_tag]}

    def sets(rule: Rule, hits: int) -> dict[Which, int]:
        wanted, labelled = (loaded.expecting(rule.label), loaded.labelled) if rule.label else (0, 0)
        return {
            "all": hits,
            "right": hits & wanted,
            "wrong": hits & labelled & ~wanted,
            "missed": wanted & ~hits,
            "undecided": loaded.refused | outcomes.undecided | outcomes.untried.get(rule.id, 0),
        }

    for at, name in enumerate(checked.rule_ids):
        # One that expires or is rolled out is live for some cases, and a shadow for the rest.
        if sides := [each[name] for each in (live, shadow) if name in each]:
            rule = sides[0][0]._replace(condition=checked.conditions[*RULES, at, "condition"])
            hits = sides[0][1] | sides[-1][1]
            in_force = live[name][1] if name in live else 0
            yield _Matched(rule, sets(rule, hits), in_force, earlier)
            earlier |= in_force
    for tag, hits in tried[first_tag:]:
        if tag.id not in checked.rule_ids:
            yield _Matched(tag, sets(tag, hits), hits, 0)


def _page(loaded: LoadedCases, outcomes: Outcomes, matched: _Matched, listing: Listing) -> Page:
    cases, plan, rule = outcomes.decided.cases, outcomes.plan, matched.rule
    total = matched.cases[listing.which].bit_count()
    number = max(0, min(listing.page, (total - 1) // PAGE))
    keys = list(islice(members(matched.cases[listing.which]), number * PAGE, (number + 1) * PAGE))
    runs = {x.key: x for x in loaded.run(outcomes, (x for x in keys if ~loaded.refused >> x & 1))}
    rulings = {x.key: x for x in rulings_of(plan, runs.values(), UnseenEvidence(plan))}
    refusals = f"SELECT pb_key, problem FROM {cases.table} WHERE pb_key IN ({listed(keys)})"
    problems = dict(cases.scratch.run(refusals))
    ids, shown = own_ids(cases, plan, runs), []
    for case in cases.read(listed(keys)):
        read, decider, problem = [], None, problems[case.key]
        if run := runs.get(case.key):
            ruling = rulings[case.key]
            require_agreement(ruling, outcomes.hits, outcomes.undecided)
            read, problem = what_it_read(rule, plan, run), ruling.problem or ruling.failure
            if not problem and rule.id in run.result.undecided_shadow_rules:
                problem = "a query failed, a row was missing or a value could not be read"
            if matched.earlier >> case.key & 1:
                decider = run.result.hard_rule_triggered
        shown.append(
            ShownCase(
                number=case.key + 1,
                id=ids.get(case.key),
                given=dict(case.inputs),
                now=case.now,
                time=cases.shown_clock(case),
                expected_label=case.expected_label,
                problem=problem,
                is_refused=run is None,
                is_match=bool(matched.cases["all"] >> case.key & 1),
                decided_by=decider,
                read=read,
                inputs=other_inputs(plan, case.inputs, run, read),
            )
        )
    return Page(number, total, shown)


def _samples(loaded: LoadedCases, outcomes: Outcomes, draft: Draft) -> dict[str, list[str]]:
    valid = loaded.truths.valid
    keys = islice(members(valid), 0, None, valid.bit_count() // _SAMPLED + 1)
    named = {name: x for name, x in draft.checked.definitions.items() if isinstance(x, Expr)}
    return samples_of(outcomes.plan, named, list(loaded.run(outcomes, keys, whole=True)))
