"""What a backtest reports. docs/backtest.md describes each field."""

from typing import Any, Literal, NotRequired, TypedDict

from playbookc.reports.evaluation import Gate
from playbookc.reports.figures import Accuracy, Share

Kind = Literal["broken", "fixed", "rerouted", "other"]
KINDS: tuple[Kind, ...] = ("broken", "fixed", "rerouted", "other")


class Example(TypedDict):
    """One case, numbered from 1. `values` is what the rule concerned read, by expression."""

    case: int
    inputs: dict[str, Any]
    now: str | None
    expected_label: str | None
    problem: str | None
    values: dict[str, Any]
    old_values: NotRequired[dict[str, Any]]  # in a change, what the old rule read


class Marks(Accuracy):
    """How often something was right, and some cases that it got wrong."""

    mistakes: list[Example]


class RuleFigures(Marks):
    """One rule. `alone` are its hits that no other live rule matched."""

    id: str
    label: str
    hits: int
    decided: int
    lost: int
    hit_precision: Share | None
    alone: int
    alone_precision: Share | None
    adds_nothing: bool
    examples: list[Example]


class ShadowFigures(Marks):
    """One shadow rule. `unmatched` are its hits that no live rule matched."""

    id: str
    label: str
    hits: int
    unmatched: int
    hit_precision: Share | None
    unmatched_precision: Share | None
    examples: list[Example]


class TagFigures(TypedDict):
    """One tag, and the cases that have it."""

    id: str
    hits: int
    examples: list[Example]


class Shift(TypedDict):
    """A tag or an action, and the cases that have it only now, or had it only before."""

    id: str
    gained: int
    lost: int


class LabelFigures(Marks):
    """One label, as the rules gave it."""

    id: str
    decided: int
    expected: int


class Unmatched(Marks):
    """The cases that no rule matched."""

    share: float | None
    default_label: str


class Overlap(TypedDict):
    """Two rules that match the same cases."""

    earlier: str
    later: str
    cases: int


class Standing(TypedDict):
    """Where a case stands under one version."""

    label: str | None
    status: str
    route: str | None
    asks_model: bool


Move = TypedDict(
    "Move", {"from": Standing, "to": Standing, "cases": int, "examples": list[Example]}
)


class Stake(TypedDict):
    """Some cases, with their total `--weight` and distinct `--entity`, if those were given."""

    cases: int
    weight: float | None
    entities: int | None


_Sides = TypedDict("_Sides", {"from": Standing, "to": Standing})


class Change(Stake, _Sides):
    """Cases that moved in one way, and the rules responsible."""

    kind: Kind
    old_rule: str | None
    new_rule: str | None
    expected_label: str | None
    examples: list[Example]


class Effect(Stake):
    """Changes that come to the same thing, such as "17 false alarms gone"."""

    kind: Kind
    text: str
    rules: list[list[str | None]]  # each an old and a new rule, most cases first


class RuleStakes(TypedDict):
    """The cases that a rule decided, or a shadow rule matched, and its mistakes among them."""

    id: str
    shadow: bool
    given: Stake
    wrong: Stake


class LabelStakes(TypedDict):
    """The cases that got a label rightly or wrongly, and those that should have and did not."""

    id: str
    right: Stake
    wrong: Stake
    missed: Stake


class AtStake(TypedDict):
    """The columns of `--weight` and `--entity`, and what they come to."""

    weight: str | None
    entity: str | None
    rules: list[RuleStakes]
    labels: list[LabelStakes]


class Period(TypedDict):
    """A stretch of time that has cases."""

    start: str
    cases: int


class RuleTrend(TypedDict):
    """One rule, with an entry for each period."""

    id: str
    shadow: bool
    hits: list[int]
    precision: list[Share | None]


class Trend(TypedDict):
    """The rules over time, by the cases' own clocks."""

    unit: str
    periods: list[Period]
    rules: list[RuleTrend]


class ShipGate(Gate):
    """A gate, and what was measured or why nothing could be."""

    note: str


class LeakFound(TypedDict):
    """Something from after a case's clock that the rules read. `query` may be `input`."""

    query: str
    column: str
    tainted: list[str] | None  # the query's columns, or None if its very rows are in doubt
    message: str


class Method(TypedDict):
    """Which playbook was run, and how."""

    playbook_id: str
    playbook_version: str
    by_runtime: int
    self_checked: int
    statement_seconds: float | None


class Figures(TypedDict):
    """How one version did."""

    cases: int
    labelled: int
    statuses: dict[str, int]
    routes: dict[str, int]
    examples: dict[str, list[Example]]
    rules: list[RuleFigures]
    shadow_rules: list[ShadowFigures]
    tags: list[TagFigures]
    actions: dict[str, int]
    assumed: int  # cases in which `on_failure` settled a rule or a tag
    assumed_rules: dict[str, int]
    overlaps: list[Overlap]
    labels: list[LabelFigures]
    left_to_model: Unmatched


class Comparison(TypedDict):
    """The cases that moved. `graded` are the labelled cases that both versions could answer."""

    moved: int
    fixed: int
    broken: int
    rerouted: int
    other: int
    graded: int
    ungraded_changes: list[str]
    tags: list[Shift]
    actions: list[Shift]
    totals: dict[Kind, Stake]
    effects: list[Effect]
    changes: list[Change]
    moves: list[Move]


class Against(Method, Comparison):
    """The older version, and the cases that have moved since."""

    revision: str | None
    before: Figures


class BacktestReport(Method, Figures):
    """The whole report."""

    engine: str
    against: Against | None
    stakes: AtStake | None
    trend: Trend | None
    gates: list[ShipGate]
    leaks: list[LeakFound]
    warnings: list[str]
