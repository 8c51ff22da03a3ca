"""Compares two versions of a playbook: by proof for the rules, and by listing for all else."""

from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from typing import Any

from playbook_compiler.proofs.comparison import Change, OpenQuestion, compare_rules
from playbook_compiler.proofs.gaps import find_gaps
from playbook_compiler.proofs.search import UNKNOWN_BECAUSE
from playbook_runtime.plan import Plan, Rule
from playbookc.author.testing.witnesses import as_yaml, case_of

_WORDS = {"sql": "SQL", "on_failure": "`on_failure`", "never_store": "`never_store`"}


def compare_playbooks(old: Plan, new: Plan) -> dict[str, Any]:
    """Return the report as JSON data. A label of null means that the case falls to the model."""
    changes, unsettled = compare_rules(old, new)
    unknown = list(map(_open_question, dict.fromkeys(unsettled)))
    for kind, name, because in find_gaps(old, new):
        unknown.append({"before": None, "after": None, kind: name, "because": because})
    return {
        "equivalent": False if changes else None if unknown else True,
        "changes": [_describe(change, old, new) for change in changes],
        "unknown": unknown,
        "other_changes": list(_other_changes(old, new)),
    }


def _open_question(question: OpenQuestion) -> dict[str, Any]:
    because = UNKNOWN_BECAUSE[question.because]
    if question.on_failure:
        because = f"when a query fails, {because}"
    about = {"tag": question.tag} if question.tag else {}
    return {"before": question.before, "after": question.after, **about, "because": because}


def _describe(change: Change, old: Plan, new: Plan) -> dict[str, Any]:
    before, after, witness, tag = change
    expect: dict[str, Any] = {"rule": "none"}
    if after.rule is not None:
        expect = {"label": after.label, "rule": after.rule.id}
    elif witness.failed:
        expect = {"route": "review"} if after.label is None else {"label": after.label}
    was, now = (side.label or "left to a model or person" for side in (before, after))
    name = f"was {was}, now {now}"
    if tag is not None:
        name = f"{'now' if tag in after.tags else 'no longer'} tagged {tag}"
        expect = {"tags": after.tags}
    if witness.failed:
        name += f", without {' and '.join(sorted(witness.failed))}"
    case = case_of(witness, old, new)
    return {
        "before": before.label,
        "after": after.label,
        "before_rule": before.rule and before.rule.id,
        "after_rule": after.rule and after.rule.id,
        "tag": tag,
        "before_tags": before.tags,
        "after_tags": after.tags,
        "input": case["input"],
        "evidence": case["evidence"],
        "now": witness.now.isoformat(),
        "model_asks_for": sorted(witness.asked),
        "failed_queries": sorted(witness.failed),
        "test": as_yaml({"name": name, **case_of(witness, new), "expect": expect}),
    }


def _other_changes(old: Plan, new: Plan) -> Iterator[str]:
    """Yield each change that may alter a result, and that the proof does not cover."""
    # A query's facts are worked out from its SQL, so they are no change of their own.
    old_queries, new_queries = ([q._replace(facts=None) for q in x.queries] for x in (old, new))
    old_tags, new_tags = ([tag._replace(source="") for tag in x.tags] for x in (old, new))
    for kind, key, before, after in (
        ("query", "id", old_queries, new_queries),
        ("input", "name", old.inputs, new.inputs),
        ("label", "id", old.labels, new.labels),
        ("tag", "id", old_tags, new_tags),
        ("shadow rule", "id", only_shadow(old), only_shadow(new)),
        ("score", "id", old.scores, new.scores),
        ("deep dive", "id", old.deep_dives, new.deep_dives),
    ):
        was, now = ({getattr(each, key): each for each in side} for side in (before, after))
        for name in was | now:
            if name not in was or name not in now:
                yield f"the {kind} `{name}` is {'new' if name in now else 'gone'}"
            elif was[name] != now[name]:
                yield f"the {kind} `{name}` changed: {_fields(was[name], now[name])}"
    earlier = {rule.id: rule for rule in old.rules}
    for rule in new.rules:
        first = earlier.get(rule.id, rule)
        if first.bypass_model != rule.bypass_model:
            yield f"the rule `{rule.id}` now has `bypass_llm: {str(rule.bypass_model).lower()}`"
        names = ("actions", "notice", "owner", "expires", "rollout", "on_failure")
        unproved = {name: getattr(first, name) for name in names}
        if rule._replace(**unproved) != rule:
            yield f"the rule `{rule.id}` changed: {_fields(rule._replace(**unproved), rule)}"
    for label in new.labels:
        alike = [[rule for rule in plan.rules if rule.label == label.id] for plan in (old, new)]
        first_tests, second_tests = ([(x.id, x.condition) for x in side] for side in alike)
        effects = {(rule.actions, rule.notice) for side in alike for rule in side}
        if len(effects) > 1 and first_tests != second_tests:
            yield f"a case may move between rules for `{label.id}` that differ in actions or notice"
    if old.on_failure != new.on_failure:
        yield f"`on_failure` changed from `{old.on_failure}` to `{new.on_failure}`"
    if old.unmatched != new.unmatched:
        yield f"`unmatched` changed from `{old.unmatched}` to `{new.unmatched}`"
    if old.default_label != new.default_label:
        yield f"`default_label` changed from `{old.default_label}` to `{new.default_label}`"
    if old.scoring != new.scoring:
        yield f"the confidence settings changed: {_fields(old.scoring, new.scoring)}"
    if old.policy != new.policy:
        yield f"the request policy or the budget changed: {_fields(old.policy, new.policy)}"
    for part, words in (
        ("prompt", "the prompt"),
        ("knowledge", "the knowledge"),
        ("contract", "the output contract"),
        ("evidence_types", "the quality that evidence must have"),
    ):
        if getattr(old, part) != getattr(new, part):
            yield f"{words} changed"


def changed_rules(
    old: Plan, new: Plan, old_ids: Collection[str], new_ids: Collection[str]
) -> dict[str, list[str]]:
    """Name the rules that differ, by what became of them. The ids include rules that are off."""
    was, now = ({rule.id: rule for rule in (*x.shadow_rules, *x.rules)} for x in (old, new))
    was_live, now_live = ({rule.id for rule in x.rules} for x in (old, new))
    both = was_live & now_live
    first, second = ([rule.id for rule in x.rules if rule.id in both] for x in (old, new))
    blocks = SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
    in_place = {name for at, _, size in blocks for name in first[at : at + size]}
    kept = [name for name in new_ids if name in old_ids]

    def differs(name: str) -> bool:
        before, after = was[name], now[name]
        if (name in was_live) != (name in now_live):  # only a live rule has its roll-out built in
            before = before._replace(condition=after.condition, rollout=after.rollout)
        return before != after

    found = {
        "Added": [x for x in new_ids if x not in old_ids],
        "Removed": [x for x in old_ids if x not in new_ids],
        "Made live": [x for x in kept if x in now_live and x not in was_live],
        "Made a shadow rule": [
            x for x in kept if x in now and x not in now_live and (x in was_live or x not in was)
        ],
        "Turned off": [x for x in kept if x in was and x not in now],
        "Changed": [x for x in kept if x in was and x in now and differs(x)],
        "Moved": [x for x in second if x not in in_place],
    }
    return {what: names for what, names in found.items() if names}


def only_shadow(plan: Plan) -> list[Rule]:
    """Return the shadow rules that are live for no case."""
    live = {rule.id for rule in plan.rules}
    return [rule for rule in plan.shadow_rules if rule.id not in live]


def _fields(old: Any, new: Any) -> str:
    """Name the fields in which two records differ, with their values where those are short."""
    said = []
    for name, was, now in zip(old._fields, old, new, strict=True):
        if was != now:
            if name == "rollout":
                was, now = (f"{x.percent:g}% by `{x.by}`" if x else "all" for x in (was, now))
            short = all(
                isinstance(x, str | int | float | None) and len(str(x)) < 30 for x in (was, now)
            )
            words = _WORDS.get(name, name.replace("_", " "))
            said.append(f"{words} from {was} to {now}" if short else words)
    return ", ".join(said)
