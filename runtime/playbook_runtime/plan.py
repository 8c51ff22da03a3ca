"""A checked playbook as plain data: what the compiler writes and the runtime follows.

These records are the bundle format. A new field needs a default, so that older bundles open.
"""

from typing import Any, Literal, NamedTuple

from playbook_runtime.errors import EvidenceError
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.values import Type

FactorName = Literal["evidence_completeness", "signal_strength", "signal_agreement", "data_quality"]
OnFailure = Literal["review", "skip", "match"]  # what an undecided rule counts as


class InputField(NamedTuple):
    """One input of a case. `parameter` is its name in SQL, and `default` is in JSON form."""

    name: str
    type: Type
    parameter: str
    required: bool = True
    default: Any = None
    pattern: str | None = None
    description: str = ""
    path: tuple[str, ...] = ()  # where it is in an event, if that is not just its name
    epoch: bool = False  # a time that may come as seconds since 1970
    fields: tuple["InputField", ...] = ()  # of each item, if its type is `object[]`
    never_store: bool = False
    known_ahead: bool = False  # a time that is meant to lie after the clock, such as an expiry


class Column(NamedTuple):
    """A column that a query must return."""

    name: str
    type: Type


class Slot(NamedTuple):
    """A bound value in a query: an input's parameter, or the run's clock, its date or its time."""

    source: Literal["parameter", "now", "today", "time"]
    name: str
    type: Type
    back_us: int = 0  # microseconds to take off the clock first, for the start of a history


class Sql(NamedTuple):
    """A statement as written, cut at each slot: there is one more fragment than slots."""

    fragments: tuple[str, ...]
    slots: tuple[Slot, ...]
    dialect: str | None = None  # named by the author, and so enforced


class Allowed(NamedTuple):
    """The only values, null aside, that a column may hold: all text, or all whole numbers."""

    column: str
    values: tuple[Any, ...]


class Name(NamedTuple):
    """A table or a column: its last part in small letters, and its SQL as the author wrote it."""

    plain: str = ""
    written: str = ""


class Origin(NamedTuple):
    """Where a value is stored: in the first of these tables that has the column.

    The column may be a part of one, such as `doc->>'amount'`. If its plain name is `*`, it is
    written as `*` for every column, or as the position of one, from 0.
    """

    column: Name = Name()
    tables: tuple[Name, ...] = ()


UseKind = Literal[
    "order",  # by `<`, `max`, ORDER BY and their kin
    "tie",  # by a later key of an ORDER BY
    "equal", "sum", "average",
    "time",  # by one of SQLite's time functions
    "calendar",  # its day or its hour is taken, with no zone named
    "hidden",  # ClickHouse would take the name for an alias
]  # fmt: skip


class Use(NamedTuple):
    """Something that a query does with a stored value. The later fields are its other side."""

    kind: UseKind
    origin: Origin
    ruled_out: tuple[str, ...] = ()  # texts that the query sets aside
    partners: tuple[Origin, ...] = ()
    parameters: tuple[str, ...] = ()  # those that are text
    number: str | None = None  # as written
    text: str | None = None  # a literal
    # If it is the same in every row. For `time` it is the call, with a nameless slot for the cell.
    value: Sql | None = None
    span: tuple[int, ...] = ()  # with a `value`: the column's fragment, and its start and end there


class Trap(NamedTuple):
    """Why one engine would answer a query wrongly, whatever its tables hold."""

    dialect: str
    why: str


class Facts(NamedTuple):
    """What the compiler found in a query's SQL, so that a store needs no parser to check it."""

    tables: tuple[Name, ...] = ()
    columns: tuple[Origin, ...] = ()
    uses: tuple[Use, ...] = ()
    numeric_parameters: tuple[str, ...] = ()  # text that should equal a number that is worked out
    extremes: tuple[str, ...] = ()  # the result's columns that come straight from `min` or `max`
    traps: tuple[Trap, ...] = ()


class Key(NamedTuple):
    """A column of a history, and the input that it is compared with."""

    column: str
    input: str


class History(NamedTuple):
    """Which rows of the past a case sees. docs/events.md gives the exact bounds."""

    of: str  # a catalog id, or `decisions`
    same: tuple[Key, ...]
    within_us: int
    time: str  # this and `known_at` are columns
    known_at: str | None = None
    own_row: Key | None = None  # the row whose id is the case's own is left out
    table: Sql | None = None  # the approved SELECT, which has no slots


class Query(NamedTuple):
    """Rows that rules can read: a catalog query, a history, or an input's list of objects."""

    id: str
    version: str
    sql: Sql | None = None
    columns: tuple[Column, ...] = ()
    all_columns_known: bool = True
    one_row: bool = False
    baseline: bool = True
    description: str = ""
    required: bool = False  # no rows fails the query
    allowed: tuple[Allowed, ...] = ()
    source: str | None = None  # the database that serves it, if there are several
    never_store: tuple[str, ...] = ()  # columns that are kept out of the audit trail
    may_be_empty: bool = False  # a rule that reads its one row is still sure when there is none
    breaks_ties: bool = False  # its ORDER BY says which of two rows of one time came first
    facts: Facts | None = None  # None in formats 1 to 3, and for SQL that could not be parsed
    # A `database` runs its SQL, and only a `custom` store can serve one that has none. The rows
    # of an `event` are the input of the same name. `decisions` come from the audit store.
    origin: Literal["database", "custom", "event", "decisions"] = "database"
    history: History | None = None
    # Columns, its own or its tables', that a backtest must not take for a sign of the future.
    known_ahead: tuple[str, ...] = ()

    @property
    def needs_evidence(self) -> bool:
        """Whether its rows come from an evidence store."""
        return self.origin in ("database", "custom")

    @property
    def statement(self) -> Sql:
        """The SQL of a query whose origin is a database. Any other raises EvidenceError."""
        if self.sql is None:
            raise EvidenceError(f"`{self.id}` has no SQL, so only a custom store can serve it")
        return self.sql

    @property
    def slots(self) -> tuple[Slot, ...]:
        """The values that are bound in its SQL, if it has any."""
        return self.sql.slots if self.sql else ()


class Label(NamedTuple):
    """An outcome of the playbook."""

    id: str
    review: bool = False
    severity: str | None = None
    display_name: str = ""
    description: str = ""
    actions: tuple[str, ...] = ()
    notice: str | None = None


class Rollout(NamedTuple):
    """A rule is live for this share of the values of an input."""

    percent: float
    by: str


class Rule(NamedTuple):
    """A hard rule. `source` is its condition as the author wrote it.

    `condition` also tests that the rule is in force, so `expires` and `rollout` are only to show.
    """

    id: str
    condition: Expr
    label: str
    source: str
    bypass_model: bool = True
    description: str = ""
    actions: tuple[str, ...] = ()
    notice: str | None = None
    owner: str = ""
    expires: str | None = None
    rollout: Rollout | None = None
    on_failure: OnFailure = "review"


class Notice(NamedTuple):
    """A notice that has `{{ }}` in its `text`. There is one more fragment than values."""

    text: str
    fragments: tuple[str, ...]
    values: tuple[Expr, ...]


class Signal(NamedTuple):
    """A condition, and the constant that it adds to a score."""

    id: str
    condition: Expr
    points: Expr


class Score(NamedTuple):
    """A sum of signals. `total` is what a condition reads."""

    id: str
    signals: tuple[Signal, ...]
    total: Expr


class DeepDive(NamedTuple):
    """Queries that run in order once an entry condition holds, until an exit condition does."""

    id: str
    queries: tuple[str, ...]
    entries: tuple[Expr, ...]
    exits: tuple[Expr, ...]


class EvidenceSource(NamedTuple):
    """A query that supplies a type of evidence, and the columns that say how good a row is."""

    query: str
    observed_at: str | None = None
    confidence: str | None = None


class EvidenceType(NamedTuple):
    """Evidence that must be present, fresh and sure enough for an automatic verdict."""

    id: str
    sources: tuple[EvidenceSource, ...]
    max_age_ms: int | None = None
    min_confidence: float | None = None
    min_sources: int = 1


class Policy(NamedTuple):
    """When to gather more evidence, and what a run may spend."""

    max_rounds: int
    target_confidence: float
    max_additional_queries: int
    stop_if_no_new_evidence: bool
    dive_if: Expr | None = None
    stop_if: Expr | None = None
    max_queries: int | None = None
    max_model_calls: int | None = None
    max_duration_ms: int | None = None


class Factor(NamedTuple):
    """One of the four parts of grounded confidence. A formula replaces the built-in measure."""

    name: FactorName
    weight: float
    formula: Expr | None = None


class Scoring(NamedTuple):
    """The settings of the confidence arithmetic."""

    factors: tuple[Factor, ...]
    alpha: float
    base_coverage_weight: float
    additional_coverage_weight: float
    missing_evidence_penalty: float
    additional_query_bonus: float
    require_citations: bool = False
    formula: Expr | None = None


class Contract(NamedTuple):
    """What a model's verdict must hold."""

    required_fields: tuple[str, ...] = ()
    schema: Any = None


class Offer(NamedTuple):
    """How an optional query is described to the model."""

    query: str
    text: str


class Prompt(NamedTuple):
    """The parts of a prompt that are the same for every case."""

    system: str = ""
    offers: tuple[Offer, ...] = ()
    example_rationale: str = ""  # a reply that repeats it is an echo, not a verdict


class Note(NamedTuple):
    """A policy note or precedent. `path` is for the reviewer."""

    slug: str
    type: str
    claim: str
    tags: tuple[str, ...] = ()
    body: str = ""
    path: str = ""


class Knowledge(NamedTuple):
    """Background for the model. A match on one of `common_words` does not select a note."""

    notes: tuple[Note, ...] = ()
    common_words: tuple[str, ...] = ()


class Plan(NamedTuple):
    """A whole playbook."""

    id: str
    version: str
    inputs: tuple[InputField, ...]
    queries: tuple[Query, ...]
    labels: tuple[Label, ...]
    default_label: str
    rules: tuple[Rule, ...]
    policy: Policy
    scoring: Scoring
    contract: Contract
    deep_dives: tuple[DeepDive, ...] = ()
    evidence_types: tuple[EvidenceType, ...] = ()
    display_name: str = ""
    description: str = ""
    prompt: Prompt = Prompt()
    knowledge: Knowledge = Knowledge()
    # A rule that expires or is rolled out is in both lists, with opposite tests of being in force.
    shadow_rules: tuple[Rule, ...] = ()
    scores: tuple[Score, ...] = ()
    unmatched: Literal["ask", "default"] = "ask"
    read_when_off: tuple[str, ...] = ()  # the queries of the rules that are off
    tags: tuple[Rule, ...] = ()  # rules with an empty label, all of which are tried
    notices: tuple[Notice, ...] = ()
    on_failure: OnFailure = "review"  # of the whole playbook; each rule has its own

    def reads_events(self) -> bool:
        """Say whether its cases are events, and not just the ids of stored things."""
        return (
            not any(query.baseline and query.needs_evidence for query in self.queries)
            or any(query.history for query in self.queries)
            or any(x.path or x.epoch or x.type.endswith("[]") for x in self.inputs)
        )

    def gates(self) -> list[Expr]:
        """Return the conditions that start and end deep dives."""
        found = [each for dive in self.deep_dives for each in dive.entries + dive.exits]
        return found if self.policy.dive_if is None else [*found, self.policy.dive_if]

    def expressions(self) -> list[Expr]:
        """Return every condition, formula and value that bears on a decision."""
        found = [rule.condition for rule in self.rules + self.tags] + self.gates()
        found += [value for notice in self.notices for value in notice.values]
        optional = [self.policy.stop_if, self.scoring.formula]
        optional += [factor.formula for factor in self.scoring.factors]
        return found + [each for each in optional if each is not None]

    def reported(self) -> list[Expr]:
        """Return the conditions that a run only reports on."""
        signals = [signal.condition for score in self.scores for signal in score.signals]
        return [rule.condition for rule in self.shadow_rules] + signals
