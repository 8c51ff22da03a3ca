"""Warnings about what is valid, but cannot mean what it seems to. None of them changes a plan."""

from collections.abc import Iterator
from itertools import islice

from playbook_compiler.checker.scope import Scope
from playbook_compiler.lints import escapes, letter_case, literals, patterns, plain_text, values
from playbook_compiler.lints.calls import check_call, check_scale
from playbook_compiler.lints.counts import check_counts
from playbook_compiler.lints.events import check_late_rows, check_missing_lists
from playbook_compiler.lints.logic import check_logic
from playbook_compiler.lints.sql import check_json_arrows, check_pitfalls, check_typed_parameters
from playbook_compiler.lints.uses import Finding, Literal, Use, find_uses
from playbook_grammar import nodes
from playbook_runtime.expressions.tree import PATTERN_FUNCTIONS

# One slip often trips several checks, so only the first finding on each literal is shown.
_CHECKS = (
    escapes.yaml_escape,
    escapes.wrapped_text,
    escapes.halved_backslash,
    escapes.escape_in_plain_text,
    plain_text.pattern_as_text,
    literals.misread_text,
    patterns.foreign_syntax,
    patterns.structure,
    letter_case.other_case,
    letter_case.dotless_i,
    values.unknown_value,
    patterns.ascii_only,
)
_MOST_IN_ONE_LIST = 10


def lint(scope: Scope) -> None:
    """Report on every expression and query of a checked playbook."""
    found = []
    for site in scope.sites:
        for node in nodes.descendants(site.tree):
            if type(node) is nodes.Comparison:
                found.append((site, node))
                check_scale(site, node, scope)
            elif type(node) is nodes.Logic:
                check_logic(site, node, scope)
            elif type(node) is nodes.Call:
                plain_text.check_words(site, node, scope)
                check_call(site, node, scope)
                if node.function in PATTERN_FUNCTIONS and len(node.arguments) == 2:
                    text, pattern = node.arguments
                    as_a_test = nodes.Comparison("matches", text, pattern, span=node.span)
                    found.append((site, as_a_test))
    literals.check_numbers_and_days(found, scope)
    for use in find_uses(found, scope):
        for literal, finding in islice(_findings(use), _MOST_IN_ONE_LIST):
            place = finding.place or literal.place
            scope.report.add(finding.code, place, finding.message, finding.help, finding.fix)
    check_counts(found, scope)
    check_missing_lists(found, scope)
    if any(query.history for query in scope.queries.values()):
        check_late_rows(scope)
    for query in scope.queries.values():
        check_typed_parameters(query, scope.report)
        check_json_arrows(query, scope.report)
        check_pitfalls(query, scope.report)


def _findings(use: Use) -> Iterator[tuple[Literal, Finding]]:
    for literal in use.literals:
        for check in (values.unknown_value,) if literal.is_number else _CHECKS:
            if finding := check(use, literal):
                yield literal, finding
                break
