"""Runs the checker's passes: resolve, infer, check and assemble. Each returns what it learns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from playbook_compiler.catalog.catalog import Catalog
from playbook_compiler.checker.assemble import assemble
from playbook_compiler.checker.expressions import TypeChecker
from playbook_compiler.checker.imports import Reader
from playbook_compiler.checker.inference import infer_column_types
from playbook_compiler.checker.names import resolve_names, time_columns
from playbook_compiler.checker.notices import is_in_a_notice
from playbook_compiler.checker.references import report_missing
from playbook_compiler.checker.resolve import RULES, Resolved, resolve
from playbook_compiler.checker.scope import Items, Scope, Signals, Site
from playbook_compiler.checker.scoring import check_scoring
from playbook_compiler.checker.stages import stages_of
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.validation import KeyPath, Validated
from playbook_compiler.playbook import Playbook
from playbook_grammar.nodes import Field
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.plan import Plan, Rule, Score
from playbook_runtime.values import Type

MAX_RULES = 10_000


class Checked(NamedTuple):
    """A typed playbook. After an error, it is only fit for an editor."""

    plan: Plan
    scope: Scope
    sites: Mapping[KeyPath, Site]  # of the conditions
    conditions: Mapping[KeyPath, Expr]
    definitions: Mapping[str, Expr | Items]
    dive_queries: tuple[tuple[str, ...], ...]  # of every module, prose ones too
    rule_ids: list[str]  # as typed, whatever their status

    def site_of(self, rule: Rule) -> Site:
        """Return where the condition of a rule of a sound playbook was typed."""
        return self.sites[*RULES, self.rule_ids.index(rule.id), "condition"]

    def is_prose(self, *path: str | int) -> bool:
        """Say whether the text at `path` is only advice for the model."""
        return path not in self.sites


def check(
    document: Validated[Playbook], catalog: Catalog, reader: Reader, report: Report
) -> Checked:
    """Check a playbook against its catalog."""
    resolved = resolve(document, catalog, reader, report)

    conditions: dict[KeyPath, Expr] = {}
    definitions: dict[str, Expr | Items] = {}
    scores: dict[str, Score] = {}
    scopes, seen = [], dict[KeyPath, Site]()
    for stage in stages_of(document.value, resolved):
        seen |= stage.conditions
        scopes.append(scope := _with_columns(stage.scope, seen, resolved))
        checker = TypeChecker(scope)
        for path, site in stage.conditions.items():
            conditions[path] = (
                checker.shown(site) if is_in_a_notice(path) else checker.condition(site)
            )
        definitions = checker.definitions | definitions
        scores = {score.id: score for score in checker.scores} | scores
        if len(scopes) == 1:
            scoring = check_scoring(document, checker, resolved.formulas, report)
    conditions = {path: conditions[path] for path in resolved.conditions}

    formulas = [scoring.formula, *(factor.formula for factor in scoring.factors)]
    formulas += [score.total for score in scores.values()]
    read = frozenset().union(*[each.reads for each in (*conditions.values(), *formulas) if each])
    report_missing(document, catalog, scope, read)

    plan = assemble(document, resolved._replace(scope=scope), conditions, scoring, scopes[0])
    plan = plan._replace(scores=tuple(scores.values()))
    ids = [rule.rule_id for rule in document.value.decision_logic.hard_rules]
    sites, dives = resolved.conditions, resolved.dive_queries
    return Checked(plan, scope, sites, conditions, definitions, dives, ids)


def _with_columns(scope: Scope, conditions: dict[KeyPath, Site], resolved: Resolved) -> Scope:
    """Resolve the names of a stage, and return its scope with the columns that it uses, typed."""
    bodies = [site for each in scope.definitions.values() for site in each.sites]
    sites = [*bodies, *conditions.values(), *resolved.formulas.values()]
    # Any definition may be the one that a misspelt name was meant for.
    whole = replace(scope, definitions=resolved.scope.definitions)
    scope = scope.with_columns(resolve_names(whole, sites))
    times = time_columns(scope)
    scope = scope.with_columns(times)

    scores = [each for each in scope.definitions.values() if isinstance(each.body, Signals)]
    signals = [site for each in scores for site in each.sites]
    roots: list[tuple[Site, Type]] = [
        (site, "any" if is_in_a_notice(path) else "boolean") for path, site in conditions.items()
    ]
    roots += [(site, "boolean") for site in signals]
    roots += [(site, "number") for site in resolved.formulas.values()]
    hints = resolved.hints + [(Field(*key), "datetime") for key in times]
    return scope.with_columns(infer_column_types(scope, roots, hints))
