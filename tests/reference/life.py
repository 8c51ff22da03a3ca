"""What a run with no model gives, for rules that have a status, an expiry or a rollout."""

from datetime import date

from playbook_grammar.nodes import descendants
from reference.conditions import Condition, Score
from reference.evaluator import UNDECIDED, Evaluator, answer, own_queries
from reference.world import WIDE


def standing(rule, today, left_out):
    """`live`, `shadow` or `off`. `left_out` says that the case is outside the rule's share."""
    status = rule.get("status", "live")
    expired = "expires" in rule and today >= date.fromisoformat(rule["expires"])
    return "shadow" if status == "live" and (expired or left_out) else status


def scores(definitions, case):
    evaluator = Evaluator(case, definitions)
    return {
        name: {
            "total": None if evaluator.is_undecided(score) else float(evaluator.total(score)),
            "signals": [each.signal_id for each in score.signals if evaluator.signal(each) is True],
        }
        for name, score in definitions.items()
        if isinstance(score, Score)
    }


def queries_read(condition):
    """The queries whose bare columns a condition reads, and all the queries that it reads."""
    tree = condition.tree()
    bare, every = own_queries(tree), set()
    for node in descendants(tree):
        name = getattr(node, "owner", None) or getattr(node, "name", None)
        every |= {name} & WIDE.queries.keys()
        if isinstance(score := condition.definitions.get(name), Score):
            for signal in score.signals:
                more = queries_read(condition._replace(text=signal.when))
                bare, every = bare | more[0], every | more[1]
    return bare, every


def result(logic, labels, definitions, case, standings):
    """`standings` has the standing of each rule, by its id."""
    rules = {rule["rule_id"]: rule for rule in logic["hard_rules"]}
    holds = {id: answer(Condition(rules[id]["condition"], definitions), case) for id in rules}
    match, undecided, lacks_a_row = {}, [], False
    reads = {id: queries_read(Condition(rules[id]["condition"], definitions)) for id in rules}
    empty = {q for q in WIDE.one if not case.rows[q] and q not in case.failed}
    for id in rules:
        lacks_a_row |= standings[id] == "live" and bool(reads[id][0] & empty)
        if standings[id] == "live" and holds[id] is True:
            match = rules[id]
            break
        if standings[id] == "live" and holds[id] == UNDECIDED:
            undecided.append(id)
    label_id = match.get("outcome", logic["default_label"])
    [label] = [each for each in labels if each["label_id"] == label_id]
    live, other = (
        {q for id in rules if (standings[id] == "live") == is_live for q in reads[id][1]}
        for is_live in (True, False)
    )
    settled = match or (logic.get("unmatched") == "default" and case.failed <= other - live)
    auto = settled and not undecided and not lacks_a_row and not label.get("review")
    actions = label.get("actions", []) + match.get("actions", [])
    return {
        "label": label_id,
        "route": "auto" if auto else "review",
        "decided_by": "rule" if match else "default",
        "hard_rule_triggered": match.get("rule_id"),
        "undecided_rules": undecided,
        "shadow_matches": [id for id in rules if standings[id] == "shadow" and holds[id] is True],
        "actions": list(dict.fromkeys(actions)) if auto else [],
        "notice": match.get("notice", label.get("notice")),
        "scores": scores(definitions, case),
    }
