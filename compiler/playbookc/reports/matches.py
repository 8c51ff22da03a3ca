"""The past cases that each rule matches."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from playbookc.reports.figures import Share

Which = Literal["all", "wrong", "right", "missed", "undecided"]
PAGE = 10  # cases


class RuleMatches(NamedTuple):
    """The counts of a rule's condition, whatever its status. A tag has no label."""

    label: str | None
    hits: int
    right: int
    wrong: int
    missed: int  # cases with its label that it does not match
    undecided: int  # cases that are refused, or for which it or the live rules lack evidence
    in_force: int  # of the hits, those for which it is live
    earlier: int  # of the hits, those that a live rule above it matches too
    decided: int  # of the hits, those to which it gives its label
    precision: Share | None
    recall: Share | None

    @property
    def unlabelled(self) -> int:
        return self.hits - self.right - self.wrong


class Listing(NamedTuple):
    """One page, from 0, of some of a rule's cases."""

    rule_id: str
    which: Which = "all"
    page: int = 0


class Value(NamedTuple):
    """A value as short text, with the places in it that matched."""

    name: str
    text: str
    marked: tuple[tuple[int, int], ...] = ()


class ShownCase(NamedTuple):
    """`given` and `now` are for running it again. The rest lacks what `never_store` lists."""

    number: int  # from 1
    id: str | None  # if it has one that no other case shares
    given: Mapping[str, Any]
    now: datetime
    time: str | None  # its own clock
    expected_label: str | None
    problem: str | None
    is_refused: bool
    is_match: bool
    decided_by: str | None  # a live rule above this one
    read: list[Value]  # by the rule
    inputs: list[Value]  # the others


class Page(NamedTuple):
    """`number` is the last page's, if a later one was asked for."""

    number: int
    total: int
    cases: list[ShownCase]


class MatchReport(NamedTuple):
    """A rule that is off is in `rules` only if a page of it was asked for."""

    version: object  # of the playbook and the data, as the caller gave it
    cases: int
    labelled: int
    undecided: int
    refused: int
    rules: dict[str, RuleMatches]
    leaks: list[str]
    warnings: list[str]
    pages: dict[Listing, Page]
    samples: dict[str, list[str]] | None  # by a field's spelling, if they were asked for
