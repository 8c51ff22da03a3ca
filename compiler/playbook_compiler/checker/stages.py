"""Sorts a playbook's expressions by how much they may affect: live ones, shadow ones, then off.

Using a column can declare it and give it a type. Each stage is checked without those after it,
so a shadow rule cannot change what a live one reads, and a rule that is off changes neither.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from playbook_compiler.checker.definitions import names_in
from playbook_compiler.checker.resolve import RULES, Resolved
from playbook_compiler.checker.scope import Scope, Site
from playbook_compiler.documents.validation import KeyPath
from playbook_compiler.playbook import Playbook


class Stage(NamedTuple):
    """`scope` has the definitions and expressions of this stage and of those before it."""

    scope: Scope
    conditions: dict[KeyPath, Site]  # its own


def stages_of(playbook: Playbook, resolved: Resolved) -> list[Stage]:
    """Return the live stage, and then each other one that has something to check."""
    scope, rules = resolved.scope, playbook.decision_logic.hard_rules
    live: dict[KeyPath, Site] = {}
    later: dict[str, dict[KeyPath, Site]] = {"shadow": {}, "off": {}}
    for path, site in resolved.conditions.items():
        status = rules[int(path[2])].stage if path[:2] == RULES else "live"
        later.get(status, live)[path] = site
    everything = [*resolved.conditions.values(), *resolved.formulas.values()]
    unused = scope.definitions.keys() - _reached(everything, scope)
    if len(live) == len(resolved.conditions) and not unused:
        return [Stage(scope, live)]
    roots = [*resolved.formulas.values()]
    stages = []
    # A definition that nothing uses is still checked, but last of all.
    steps = [(each, set[str]()) for each in (live, *filter(None, later.values()))]
    for conditions, extra in [*steps, ({}, unused)] if unused else steps:
        roots += conditions.values()
        names = _reached(roots, scope) | extra
        definitions = {name: each for name, each in scope.definitions.items() if name in names}
        sites = (*[site for each in definitions.values() for site in each.sites], *roots)
        stages.append(Stage(replace(scope, definitions=definitions, sites=sites), conditions))
    return stages


def _reached(sites: Iterable[Site], scope: Scope) -> set[str]:
    """Return the definitions that these use, directly or not."""
    found, wanted = set[str](), names_in(sites)
    while wanted:
        if (name := wanted.pop()) in scope.definitions and name not in found:
            found.add(name)
            wanted += names_in(scope.definitions[name].sites)
    return found
