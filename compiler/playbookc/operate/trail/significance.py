"""Exact one-sided tests for counts. Each gives the chance of a count at least so extreme."""

from collections.abc import Callable
from math import exp, lgamma, log


def chance_of_fewer(hits: int, cases: int, other_hits: int, other_cases: int) -> float:
    """Fisher's test: the chance of at most `hits`, if both groups have one rate."""
    total, everyone = hits + other_hits, cases + other_cases

    def term(k: int) -> float:
        return _choices(cases, k) + _choices(other_cases, total - k) - _choices(everyone, total)

    return _sum(term, range(hits, max(0, total - other_cases) - 1, -1))


def chance_of_more(hits: int, cases: int, other_hits: int, other_cases: int) -> float:
    """Fisher's test: the chance of at least `hits`, if both groups have one rate."""
    return chance_of_fewer(other_hits, other_cases, hits, cases)


def chance_at_rate(hits: int, cases: int, rate: float) -> float:
    """The binomial test: the chance of at least `hits`, at a rate above 0 and below 1."""

    def term(k: int) -> float:
        return _choices(cases, k) + k * log(rate) + (cases - k) * log(1 - rate)

    return _sum(term, range(hits, cases + 1))


def _choices(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def _sum(log_term: Callable[[int], float], counts: range) -> float:
    total, before = 0.0, float("-inf")
    for count in counts:
        logarithm = log_term(count)
        total += (term := exp(logarithm))
        # The terms rise to one peak and then fall, so the rest cannot matter.
        if logarithm < before and term <= total * 1e-12:
            break
        before = logarithm
    return min(1.0, total)
