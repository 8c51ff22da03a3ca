"""The cases that wait for a person, in the order in which they should be seen."""

from functools import cache
from typing import NamedTuple

from playbook_runtime.audit.facts import Facts
from playbook_runtime.plan import Plan
from playbookc.operate.trail.lookup import Plans
from playbookc.operate.trail.search import Search, Wanted

SEVERITIES = ("CRITICAL", "HIGH", "MEDIUM", "LOW", "INFO", None)


class Place(NamedTuple):
    """Where a case stands in line. `rank` is a position in SEVERITIES."""

    rank: int
    clock: int
    sequence: int


def rank_of(facts: Facts, plan: Plan) -> int:
    """Rank a case by its label, or by that of a rule which might have matched, if it is worse."""
    if facts.route == "auto":  # a second look, for which nobody is waiting
        return SEVERITIES.index(None)
    at_stake = {facts.label, *(rule.label for rule in plan.rules if rule.id in facts.undecided)}
    return min(SEVERITIES.index(label.severity) for label in plan.labels if label.id in at_stake)


def waiting(search: Search, plans: Plans, playbook: str | None) -> list[Place]:
    """Return every pending case: the most severe first, and among those the oldest."""
    rank = cache(lambda facts: rank_of(facts, plans.of(facts.bundle)))
    found = search.summaries(Wanted(playbook=playbook, pending=True))
    return sorted(Place(rank(facts), clock, sequence) for sequence, clock, facts in found)
