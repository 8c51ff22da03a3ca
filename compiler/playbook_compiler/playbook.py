"""The playbook format. Each description here is also the editor's help for that key."""

import re
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    model_validator,
)

from playbook_compiler.documents.fields import (
    FLOATING,
    VERSION,
    Boolean,
    Count,
    Id,
    Positive,
    Section,
    Share,
    Version,
    problem,
    shaped,
)
from playbook_compiler.documents.tree import resolve
from playbook_compiler.shared import Description, Shared, TextOrList
from playbook_runtime.errors import shorten
from playbook_runtime.plan import OnFailure

_FILE_NAME = shaped(
    r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}",
    "a playbook's id",
    "it names the bundle's file, so use letters, digits, `_` and `-`, like `comment_spam`",
)
_WORD = shaped(
    r"[A-Za-z_][A-Za-z0-9_]*", "an input's name", "use letters, digits and `_`, like `account_id`"
)
_QUERY_ID = f"(?!(?:{'|'.join(FLOATING)}|input)(?:@|$))[a-z0-9_]+"
Word = Annotated[str, *_WORD]
DisplayName = Annotated[str, Field(description="A name to show to people.")]


def _like(pattern: str) -> WithJsonSchema:
    """Tell editors a shape that the checker enforces, where it can give a better message."""
    return WithJsonSchema({"type": "string", "pattern": f"^{pattern}$"})


def _day(text: str) -> str:
    try:
        if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text) and date.fromisoformat(text):
            return text
    except ValueError:
        pass
    raise problem("invalid-value", f"{shorten(text)} is not a date", "write it like `2026-01-31`")


Actions = Annotated[
    list[Id], Field(description="Ids of what to do, given in the result if the route is `auto`.")
]
Notice = Annotated[
    str | None,
    Field(
        description="The reason, in words that are fit for the person affected. It may hold "
        "values, like `{{ count(links) }}`."
    ),
]
_ON_FAILURE = (
    "What it counts as when a query that it needs fails: `review` sends the case to a person, "
    "`skip` is no match, and `match` is a match. The default is that of `decision_logic`."
)
FieldType = Literal[
    "string", "integer", "float", "boolean", "date", "datetime", "epoch", "string[]", "integer[]"
]


class Value(Section):
    """One value of each object in a list."""

    field_name: Word = Field(description="Its name, read in rules as `input.NAME` or `LIST.NAME`.")
    field_type: FieldType = Field(
        default="string",
        description="The type that the value is converted to. `epoch` is seconds since 1970.",
    )
    path: str | None = Field(
        default=None,
        alias="from",
        description="Where it is in an event, like `data.items.0.id`, or `links.*.url` for a list. "
        "The default is its name.",
    )
    required: Boolean | None = Field(
        default=None, description="Whether a case must give it. True unless it has a default."
    )
    default: Any = Field(default=None, description="The value when a case gives none.")
    validation_pattern: str | None = Field(
        default=None, description="An RE2 pattern that the whole value must match."
    )
    description: Description = ""

    @model_validator(mode="before")
    @classmethod
    def _is_not_nested(cls, data: Any) -> Any:
        if isinstance(data, dict) and "fields" in data and "fields" not in cls.model_fields:
            help = (
                "make the inner list an input of its own, with `*` for each item of the outer "
                "one, like `from: links.*.hops`"
            )
            raise problem("invalid-value", "a list of objects cannot hold another", help)
        return data


class Input(Value):
    """One value that each case supplies."""

    catalog_parameter_name: Word | None = Field(
        default=None, description="Its name in SQL, if that is not `field_name`."
    )
    fields: Annotated[list[Value], Field(min_length=1)] | None = Field(
        default=None, description="Makes it a list of objects, which rules read like a query."
    )
    known_ahead: bool = Field(
        default=False, description="A time that may lie after the case's clock, such as an expiry."
    )


def _by_form(value: Any) -> str:
    return "<map>" if isinstance(value, dict) else "<many>" if isinstance(value, list) else "<one>"


class History(Section):
    """The earlier rows of a table, or the playbook's own decisions, that bear on a case."""

    of: str = Field(
        description="A catalog query with `-- rows: history`, like `payments@1.0.0`, or "
        "`decisions`."
    )
    same: Annotated[
        Annotated[str, Tag("<one>")]
        | Annotated[list[str], Tag("<many>")]
        | Annotated[dict[str, str], Tag("<map>")],
        Discriminator(_by_form),
    ] = Field(
        default=[],
        description="A column that must equal the input of its name, a list of them, or "
        "`{column: input}`.",
    )
    within: str = Field(description="How far back it goes, like `30d`.")
    description: Description = ""


class LongReference(Section):
    """A catalog reference, spelt out."""

    catalog_id: Annotated[str, _like(_QUERY_ID)] = Field(
        description="The id of a catalog query, like `logins`."
    )
    version: Annotated[str, _like(VERSION)] = Field(description="Its exact version, like `1.0.0`.")
    catalog_type: Literal["query", "query_bundle"] | None = Field(
        default=None, description="Whether it is one query or a bundle of them."
    )


Reference = Annotated[
    Annotated[str, _like(f"{_QUERY_ID}@{VERSION}"), Tag("<short>")]
    | Annotated[LongReference, Tag("<long>")],
    Discriminator(lambda value: "<long>" if isinstance(value, dict) else "<short>"),
]


class Quality(Section):
    """What evidence must be like to count. It is enforced once there are `sources`."""

    freshness_max_age_ms: Count | None = Field(
        default=None, description="The oldest that a row may be."
    )
    minimum_confidence: Share | None = Field(
        default=None, description="The least sure that a row may be."
    )
    minimum_num_required_sources: Count = Field(
        default=1, description="How many sources must each have a row that is good enough."
    )


class EvidenceSource(Section):
    """A query that supplies a type of evidence."""

    query: str = Field(description="The query's id, like `logins`.")
    observed_at: str | None = Field(default=None, description="The column that holds a row's time.")
    confidence: str | None = Field(
        default=None, description="The column that says how sure a row is."
    )


class EvidenceType(Section):
    """A kind of evidence that the decision rests on."""

    evidence_id: Id = Field(description="A name for this kind of evidence.")
    display_name: DisplayName = ""
    description: Description = ""
    quality: Quality = Field(default_factory=Quality, description=Quality.__doc__)
    sources: list[EvidenceSource] = Field(default=[], description="The queries that supply it.")


class EvidenceOntology(Section):
    """The kinds of evidence."""

    version: Version | None = Field(default=None, description="The version of this list.")
    evidence_types: list[EvidenceType] = Field(default=[], description="The kinds of evidence.")


class RequestPolicy(Section):
    """When and how far a run may look beyond the baseline."""

    query_selection_mode: Literal["query_id"] = Field(
        default="query_id", description="The model asks for queries by id, and never writes SQL."
    )
    max_rounds: Positive = Field(default=1, description="How many replies the model may give.")
    target_confidence: Share = Field(
        default=0.75, description="A verdict below this goes to a person."
    )
    max_additional_queries: Count = Field(
        default=0, description="How many queries the model may ask for."
    )
    stop_if_no_new_evidence: Boolean = Field(
        default=True, description="Stop gathering after a round that brings no rows."
    )
    trigger_deep_dive_if: str | None = Field(
        default=None,
        description="A condition without which no deep dive starts, or prose for the model.",
    )
    stop_investigation_if: str | None = Field(
        default=None,
        description="A condition on which the model gets no more queries, or prose for it.",
    )
    guidance: str = Field(default="", description="Advice for the model on what to look for.")


class DiveCondition(Section):
    """A condition that starts or ends a deep dive."""

    condition_id: Id | None = Field(default=None, description="A name for this condition.")
    description: Description = ""
    expression: str = Field(description="A condition, or prose for the model.")


class DeepDive(Section):
    """Queries that run only when the evidence so far calls for them."""

    module_id: Id = Field(description="A name for this deep dive.")
    display_name: DisplayName = ""
    description: Description = ""
    entry_conditions: list[DiveCondition] = Field(
        default=[], description="Any one of these starts it."
    )
    exit_conditions: list[DiveCondition] = Field(
        default=[], description="Any one of these ends it."
    )
    query_refs: list[Reference] = Field(default=[], description="The queries to run, in order.")


class Label(Section):
    """An outcome that a rule or the model may choose."""

    label_id: Id = Field(description="The label, like `REMOVE`.")
    display_name: DisplayName = ""
    description: Description = ""
    severity: Literal["CRITICAL", "HIGH", "MEDIUM", "LOW", "INFO"] | None = Field(
        default=None, description="How serious the label is."
    )
    review: Boolean = Field(
        default=False, description="Whether this label always goes to a person."
    )
    actions: Actions = Field(default=[])
    notice: Notice = None


class Rollout(Section):
    """Makes a rule live for a share of an input's values, and a shadow rule for the rest."""

    percent: Annotated[float, Field(strict=True, ge=0, le=100), BeforeValidator(resolve)] = Field(
        description="The share, from 0 to 100."
    )
    by: str = Field(description="The input whose value decides the side, like `account_id`.")


class HardRule(Section):
    """A condition that settles the label. No model can overrule it."""

    rule_id: Id = Field(description="A name for this rule, shown in each result that it decides.")
    description: Description = ""
    condition: str = Field(description="When the rule matches, like `logins.failed >= 10`.")
    outcome: str = Field(description="The label that the rule gives.")
    bypass_llm: Boolean = Field(
        default=True, description="Whether a match keeps the case's evidence from the model."
    )
    status: Literal["live", "shadow", "off"] = Field(
        default="live", description="A `shadow` rule is tried and reported, but changes nothing."
    )
    expires: Annotated[str, AfterValidator(_day)] | None = Field(
        default=None, description="A date, from whose midnight in UTC this is a shadow rule."
    )
    rollout: Rollout | None = Field(default=None, description=Rollout.__doc__)
    owner: str = Field(default="", description="Who looks after this rule.")
    actions: Actions = Field(default=[])
    notice: Notice = None
    on_failure: OnFailure | None = Field(default=None, description=_ON_FAILURE)

    @property
    def stage(self) -> str:
        """Its status, but `shadow` for a live rule that is rolled out to nobody."""
        is_for_nobody = self.rollout is not None and self.rollout.percent == 0
        return "shadow" if self.status == "live" and is_for_nobody else self.status


class CaseTag(Section):
    """A mark that a case gets whenever a condition holds, whatever its label."""

    tag_id: Id = Field(description="The tag, like `nsfw`.")
    description: Description = ""
    when: str = Field(description="When it holds, like `has_word(input.text, adult_words)`.")
    actions: Actions = Field(default=[])
    on_failure: OnFailure | None = Field(default=None, description=_ON_FAILURE)


class ScoringGuidance(Section):
    """Advice for the model on weighing evidence."""

    guidance_id: Id | None = Field(default=None, description="A name for this advice.")
    description: Description = ""


class DecisionLogic(Section):
    """How a label is chosen."""

    hard_rules: list[HardRule] = Field(
        default=[], description="Tried in order; the first match decides."
    )
    scoring_guidance: list[ScoringGuidance] = Field(default=[], description=ScoringGuidance.__doc__)
    default_label: str = Field(description="The label when neither a rule nor the model decides.")
    unmatched: Literal["ask", "default"] = Field(
        default="ask",
        description="With `default`, a case that no rule matches gets that label, with no model.",
    )
    on_failure: OnFailure = Field(
        default="review",
        description="What a rule or a tag counts as when a query that it needs fails: `review` "
        "sends the case to a person, `skip` is no match, and `match` is a match.",
    )


class Factors(Section):
    """Formulas that replace built-in factors. Each must stay between 0 and 1."""

    evidence_completeness: str | None = Field(
        default=None, description="How much evidence is there."
    )
    signal_strength: str | None = Field(default=None, description="How strong the evidence is.")
    signal_agreement: str | None = Field(default=None, description="How well the evidence agrees.")
    data_quality: str | None = Field(default=None, description="How sound the evidence is.")


_WEIGHT = "This factor's share of `c_ground`. The four shares add up to 1."


class ConfidenceComputation(Section):
    """How confidence is computed."""

    evidence_completeness_weight: Share = Field(default=0.35, description=_WEIGHT)
    signal_strength_weight: Share = Field(default=0.25, description=_WEIGHT)
    signal_agreement_weight: Share = Field(default=0.25, description=_WEIGHT)
    data_quality_weight: Share = Field(default=0.15, description=_WEIGHT)
    llm_uncertainty_alpha: Share = Field(
        default=0.4, description="The most that the model's doubt can take off the score: `alpha`."
    )
    base_coverage_weight: Share = Field(default=0.7, description="What baseline queries count for.")
    additional_coverage_weight: Share = Field(
        default=0.3, description="What other queries count for."
    )
    critical_evidence_missing_penalty: Share = Field(
        default=0.3, description="The share of completeness lost when critical evidence is missing."
    )
    additional_query_bonus_max: Share = Field(
        default=0.2, description="The most that other queries add to signal strength."
    )
    formula: str | None = Field(
        default=None, description="The score. The default is `c_ground * (1 - alpha * u_llm)`."
    )
    factors: Factors = Field(default_factory=Factors, description=Factors.__doc__)
    require_citations: Boolean = Field(
        default=False,
        description="Count supporting evidence only if it names a query that has rows.",
    )


class PhaseBudget(Section):
    """What one run may spend."""

    max_queries: Count | None = Field(
        default=None, description="Queries in all, the baseline included."
    )
    max_llm_calls: Count | None = Field(
        default=None, description="Model calls, the retry included."
    )
    max_duration_ms: Positive | None = Field(
        default=None, description="The deadline of a whole run."
    )


class OutputContract(Section):
    """What the model's verdict must hold."""

    version: Version | None = Field(default=None, description="The version of this contract.")
    required_fields: list[Id] = Field(
        default=["verdict", "rationale", "confidence_score"],
        description="Fields that it must have.",
    )
    json_schema: Annotated[dict[str, Any] | None, BeforeValidator(resolve)] = Field(
        default=None, alias="schema", description="A JSON Schema that it must satisfy."
    )


class KnowledgeSettings(Section):
    """Which policy notes and precedents the model may be shown."""

    paths: list[str] | None = Field(
        default=None, description="Files and folders of notes, in place of the nearest `knowledge`."
    )
    ignore_types: list[str] = Field(
        default=["discovery", "question"], description="Types of note that are left out."
    )
    common_words: list[str] = Field(default=[], description="Words too common to select a note.")


class Guarantee(Section):
    """A claim about the playbook that the compiler must prove."""

    guarantee_id: Id = Field(description="A name for this guarantee.")
    description: Description = ""
    when: str = Field(description="The condition under which it applies.")
    label: TextOrList = Field(description="The label, or labels, that such a case must get.")

    def labels(self) -> list[str]:
        """Return `label` as a list."""
        return [self.label] if isinstance(self.label, str) else [x or "null" for x in self.label]


class Playbook(Shared):
    """A playbook: queries, hard rules, labels and a confidence formula."""

    use_case_id: Annotated[str, *_FILE_NAME] = Field(description="The playbook's id.")
    version: Version = Field(description="The playbook's version, like `1.0.0`.")
    display_name: DisplayName = ""
    description: Description = ""
    input_context: list[Input] = Field(
        default=[], description="The values that each case supplies."
    )
    baseline_catalog_refs: list[Reference] = Field(
        default=[], description="The queries that always run, like `logins@1.0.0`."
    )
    history: dict[str, History] = Field(
        default={}, description="Names for a case's past, which rules read like queries."
    )
    allowed_catalog_refs: list[Reference] | None = Field(
        default=None, description="All queries that may run, the baseline included."
    )
    evidence_ontology: EvidenceOntology = Field(
        default_factory=EvidenceOntology, description=EvidenceOntology.__doc__
    )
    evidence_request_policy: RequestPolicy = Field(
        default_factory=RequestPolicy, description=RequestPolicy.__doc__
    )
    deep_dive_modules: list[DeepDive] = Field(default=[], description=DeepDive.__doc__)
    labels: list[Label] = Field(min_length=1, description="The outcomes, each with a `label_id`.")
    decision_logic: DecisionLogic = Field(description="The hard rules and the `default_label`.")
    tags: list[CaseTag] = Field(
        default=[], description="Marks that a case gets, whatever its label."
    )
    confidence_computation: ConfidenceComputation = Field(
        default_factory=ConfidenceComputation, description=ConfidenceComputation.__doc__
    )
    phase_budget: PhaseBudget = Field(default_factory=PhaseBudget, description=PhaseBudget.__doc__)
    output_contract: OutputContract = Field(
        default_factory=OutputContract, description=OutputContract.__doc__
    )
    prompt_template: str | None = Field(
        default=None, description="A Jinja2 file that replaces the brief given to the model."
    )
    knowledge: KnowledgeSettings = Field(
        default_factory=KnowledgeSettings, description=KnowledgeSettings.__doc__
    )
    guarantees: list[Guarantee] = Field(
        default=[], description="Claims that the compiler must prove."
    )
    never_store: list[str] = Field(
        default=[],
        description="What to keep out of the audit trail, like `account.email` or `input.email`.",
    )
