"""The first pass: gathers what a playbook declares, and parses its expressions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from playbook_compiler.catalog.catalog import Catalog
from playbook_compiler.checker.declarations import check_ids
from playbook_compiler.checker.definitions import declare_definitions, within_expansion_limit
from playbook_compiler.checker.evidence_types import resolve_evidence_types
from playbook_compiler.checker.histories import declare_histories
from playbook_compiler.checker.imports import Reader
from playbook_compiler.checker.inputs import declare_inputs, declare_lists
from playbook_compiler.checker.notices import parse_notices
from playbook_compiler.checker.references import declare_queries
from playbook_compiler.checker.scope import Scope, Site
from playbook_compiler.checker.scoring import FACTORS
from playbook_compiler.checker.sites import parse_site
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.validation import BROKEN, KeyPath, Validated
from playbook_compiler.playbook import Playbook
from playbook_grammar.nodes import Field
from playbook_runtime.plan import EvidenceType
from playbook_runtime.values import Type

RULES = ("decision_logic", "hard_rules")
POLICY = "evidence_request_policy"

_Text = tuple[KeyPath, str | None, bool]  # where it is, what it says, and whether it may be prose


class Resolved(NamedTuple):
    """A playbook whose declarations are known, or have been reported. Nothing is typed yet."""

    scope: Scope
    conditions: dict[KeyPath, Site]  # and the values in notices
    formulas: dict[str, Site]  # by the factor's name, or `formula`
    dive_queries: tuple[tuple[str, ...], ...]  # of every module, prose ones too
    evidence_types: list[EvidenceType]
    hints: list[tuple[Field, Type]]  # for untyped columns that are named outside any expression


def resolve(
    document: Validated[Playbook], catalog: Catalog, reader: Reader, report: Report
) -> Resolved:
    """Run the pass."""
    check_ids(document, report)
    scope = declare_inputs(document, Scope(report))
    scope, dive_queries = declare_queries(document, catalog, scope)
    scope = declare_lists(document, declare_histories(document, catalog, scope))
    scope = declare_definitions(document, reader, scope)
    evidence = resolve_evidence_types(document, scope)
    conditions = _parse(document, scope, _conditions(document.value))
    conditions |= parse_notices(document, scope)
    formulas = _parse(document, scope, _formulas(document.value))
    roots = [*conditions.values(), *formulas.values()]
    scope = replace(scope, sites=(*scope.sites, *roots)).with_columns(evidence.columns)
    if not within_expansion_limit(scope, roots):
        conditions, formulas = {}, {}
    by_name = {str(path[-1]): site for path, site in formulas.items()}
    return Resolved(scope, conditions, by_name, dive_queries, evidence.types, evidence.hints)


def _parse(
    document: Validated[Playbook], scope: Scope, texts: Iterator[_Text]
) -> dict[KeyPath, Site]:
    sites = {}
    for path, text, may_be_prose in texts:
        if text is None or text == BROKEN or (may_be_prose and not text.strip()):
            continue
        if site := parse_site(document.root.at(*path), scope, may_be_prose):
            sites[path] = site
    return sites


def _conditions(playbook: Playbook) -> Iterator[_Text]:
    for index, rule in enumerate(playbook.decision_logic.hard_rules):
        yield (*RULES, index, "condition"), rule.condition, False
    for index, tag in enumerate(playbook.tags):
        yield ("tags", index, "when"), tag.when, False
    for key in ("trigger_deep_dive_if", "stop_investigation_if"):
        yield (POLICY, key), getattr(playbook.evidence_request_policy, key), True
    for index, dive in enumerate(playbook.deep_dive_modules):
        for key in ("entry_conditions", "exit_conditions"):
            for at, each in enumerate(getattr(dive, key)):
                yield ("deep_dive_modules", index, key, at, "expression"), each.expression, True
    for index, guarantee in enumerate(playbook.guarantees):
        yield ("guarantees", index, "when"), guarantee.when, False


def _formulas(playbook: Playbook) -> Iterator[_Text]:
    key, settings = "confidence_computation", playbook.confidence_computation
    for name in FACTORS:
        yield (key, "factors", name), getattr(settings.factors, name), False
    yield (key, "formula"), settings.formula, False
