"""What a case's page shows beyond its result, which takes the playbook to work out.

A result's explanation keeps only the first few rows, which show that the rule holds. A page marks
every row, and every part of a text, on which the match rests.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

import re2

from playbook_runtime import Result
from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.describe import describe, literal
from playbook_runtime.expressions.interpreter import Interpreter, Truth, signals_of
from playbook_runtime.expressions.tree import ACROSS, QUANTIFIERS, STRUCTURE, Expr, walk
from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.patterns.marking import UnsupportedError, mark_pattern, mark_text
from playbook_runtime.patterns.matching import differences
from playbook_runtime.patterns.plain import USUAL_MEMORY, re2_options
from playbook_runtime.patterns.tokens import read_tokens
from playbook_runtime.plan import Plan, Query, Rule
from playbook_runtime.run.reasons import SOURCES, Reason, readings
from playbook_runtime.run.shadows import View
from playbook_runtime.text.folding import fold, is_space, stands_alone
from playbookc.reports.null_misses import interpreter_of, lacked_by

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*" """.strip()
_NAME = r"(?<![\w.])[^\W\d]\w*+(?![.(])"
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "true", "false", "between", "where"}
Span = tuple[int, int]
_MOST_TEXTS = 500  # in which words are marked
_OF_WORDS = ("has_word", "has_lookalike")
_OF_NAMES = ("in_domain", "links_to", "links_outside", "in_network")
_WHOLE_NAME = r"(?<![a-z0-9-]){}(?![a-z0-9@-]|\.[a-z0-9])"  # and not a piece of another name


def context_of(plan: Plan, data: dict[str, Any], result: Result | None) -> dict[str, Any]:
    """Describe a result, given as JSON data. Without its typed form, no match is looked for."""
    rules = {rule.id: rule for rule in plan.rules + plan.tags}
    lacked = lacked_by(plan, data)
    context = {
        "target_confidence": plan.policy.target_confidence,
        "labels": {label.id: label.description for label in plan.labels},
        "review_labels": [label.id for label in plan.labels if label.review],
        "lacked": lacked,
        "origins": {query.id: origin_of(query) for query in plan.queries},
        "open_rules": [
            {"id": rule.id, "label": rule.label, "description": rule.description}
            | {"needs": lacked[rule.id]}
            for rule in map(rules.__getitem__, data["undecided_rules"])
        ],
    }
    if (rule := rules.get(data["hard_rule_triggered"])) is not None:
        context["written_out"] = _written_out(rule)
        context["scores"] = [node.value for node in walk(rule.condition) if node.op == "score"]
    if rule is not None and result is not None and rule.id not in result.assumed_rules:
        found = Matches(rule.condition, interpreter_of(plan, result))
        context |= {"rows": found.rows, "spans": found.spans, "words": list(found.words)}
    return context


def matches_of(plan: Plan, result: Result, rule_id: str) -> "Matches | None":
    """Return what any rule or tag matched in a case, or None if it does not hold."""
    case = interpreter_of(plan, result)
    for rule in plan.rules + plan.shadow_rules + plan.tags:
        if rule.id == rule_id:
            seen = View(plan, [rule.condition]).of(case)
            if seen.truth(rule.condition) is Truth.TRUE:
                return Matches(rule.condition, seen)
    return None


def origin_of(query: Query) -> str:
    """Say which rows a history or a list holds. A catalog query is left to its name."""
    if (history := query.history) is None:
        return "A list that came with the case." if query.origin == "event" else ""
    what = "This playbook’s decisions" if query.origin == "decisions" else f"Rows of `{history.of}`"
    span = literal(timedelta(microseconds=history.within_us))
    keys = " and ".join(f"`{key.input}`" for key in history.same)
    same = f", with the same {keys}" if keys else ""
    return f"{what} in the {span} before this case{same}, oldest first."


def _written_out(rule: Rule) -> list[str]:
    """Return the condition a part to a line, if it names a definition and so says little itself."""
    whole, node = describe(rule.condition), rule.condition
    names = {*re.findall(_NAME, re.sub(_QUOTED, "", rule.source))}
    if all(name.lower() in _KEYWORDS or re.search(rf"\b{name}\b", whole) for name in names):
        return []
    while node.op == "pick":
        node = node.args[0]
    parts: tuple[Expr, ...] = node.args if node.op in ("and", "or") else (node,)
    lines = [describe(part, 2 if node.op == "and" else 0) for part in parts]
    first, *others = (line.replace("\\\\", "\\") for line in lines)
    return [first, *(f"{node.op} {line}" for line in others)]


class Matches:
    """`rows` has the indexes by query, `spans` the parts by text, and `words` those parts."""

    def __init__(self, condition: Expr, interpreter: Interpreter) -> None:
        self.rows: dict[str, set[int]] = {}
        self.spans: dict[str, list[Span]] = {}
        self.words: dict[str, None] = {}
        self._done: set[Expr] = set()
        self._by_value: dict[Expr, dict[Any, list[int]]] = {}
        self._follow(Reason(interpreter, condition, {}))

    def _follow(self, reason: Reason) -> None:
        node = reason.node
        if node.op in ("and", "or", "not", "test"):
            for each in reason.grounds():
                self._follow(each)
        elif node.op not in QUANTIFIERS:
            self._readings(reason)
            if reason.holds and node.is_predicate and node.op not in ACROSS:
                self._words(reason)
        elif reason.holds:
            self._each_row(reason)
        elif node.op == "all":
            self._mark(node.value, reason.rows_behind())

    def _each_row(self, reason: Reason) -> None:
        node = reason.node
        if node in self._done:
            return
        self._done.add(node)
        is_tally = node.op == "sum" and node.args[0].op == "if"  # as in sum(if(c, 1, 0))
        for index in reason.rows_behind():
            item = reason.item(index) if node.is_aggregate else True
            if item is not None and (item or not is_tally):
                self._mark(node.value, [index])
                self._follow(on_row := reason.on_row(index))
                if is_tally:
                    self._readings(on_row.about(node.args[0]))

    def _readings(self, reason: Reason) -> None:
        # A window or a chain is left out, as the result's explanation lists it whole.
        for node in readings(reason.node, stop=SOURCES | {"if"}):
            each, rows = reason.about(node), reason.case.rows
            if node.op == "in":
                self._listed(*each.parts())
            elif node.is_aggregate:
                self._each_row(each)
            elif node.op == "score":
                for signal in (Reason(reason.case, term.args[0], {}) for term in signals_of(node)):
                    if signal.is_known_as(True):
                        self._follow(signal)
            elif node.op == "if":
                test, then, otherwise = each.parts()
                test.holds = bool(test.value())
                self._follow(test)
                self._readings(then if test.holds else otherwise)
            elif node.op == "column" and (q := node.value[0]) not in each.picked and rows.get(q):
                self._mark(q, [0])

    def _listed(self, subject: Reason, values: Reason) -> None:
        # Many rows may be looked up in one list, so its rows are grouped by value once.
        if (node := values.node) not in self._by_value:
            by_value = self._by_value[node] = {}
            for index in values.passing():
                by_value.setdefault(values.item(index), []).append(index)
        if (wanted := subject.value()) is not None:
            self._mark(node.value, self._by_value[node].pop(wanted, ()))

    def _mark(self, query: str, indexes: Iterable[int]) -> None:
        self.rows.setdefault(query, set()).update(indexes)

    def _words(self, reason: Reason) -> None:
        test = reason.node
        subject, forms = test.args[0], list[str]()
        while subject.op in ("lower", "fold"):
            subject, forms = subject.args[0], [subject.op, *forms]
        given = [part.value() for part in reason.parts()]
        original = reason.about(subject).value()
        if not isinstance(original, str) or len(self.spans) >= _MOST_TEXTS:
            return
        kind, text, entry = test.op.removeprefix("any_"), given[0], test.value
        if test.op not in STRUCTURE:
            finder = builtin(test.op).entry
            entry = finder(*given) if finder else given[-1]
        elif kind != "matches":
            return
        if not isinstance(entry, str):
            return
        if kind not in ("matches", "contains", "starts_with", "ends_with"):
            text, entry, forms = fold(text), fold(entry), [*forms, "fold"]
        for start, end in _spans(kind, text, entry):
            self.words[text[start:end]] = None
            # Where each character of the text came from, if that can be told.
            places = list(range(len(original))) if "fold" not in forms else _origins(original)
            if len(places) == len(text):
                self.spans.setdefault(original, []).append((places[start], places[end - 1] + 1))


def _spans(kind: str, text: str, entry: str) -> Iterator[Span]:
    """Yield the places of a match, unless it is empty or in disguise."""
    if kind == "matches":
        found = [_pattern_span(entry, text)]
    elif kind in ("starts_with", "ends_with"):
        start = 0 if kind == "starts_with" else len(text) - len(entry)
        found = [(start, start + len(entry))]
    else:
        pattern = re.escape(entry)
        if kind in _OF_NAMES:
            pattern = _WHOLE_NAME.format(pattern.replace(r"\.", r"\\?\."))  # Markdown's `\.` too
        elif kind in _OF_WORDS:
            pattern = re.sub("['’]", "['’]", pattern)
        found = [each.span() for each in re.finditer(pattern, text)]
    for start, end in found:
        if start < end and (kind not in _OF_WORDS or stands_alone(text, start, end - 1)):
            yield start, end


def _pattern_span(pattern: str, text: str) -> Span:
    options, text = re2_options(16 * USUAL_MEMORY), text.encode(errors="replace").decode()
    if differences(pattern):
        try:
            marked, every_line = mark_pattern(read_tokens(pattern))
            options.never_capture = False
            compiled = re2.compile(marked.replace("*?(?:", "*?(", 1), options)
        except (UnsupportedError, re2.error):
            return 0, 0
        found = compiled.search(mark_text(text, text.translate(KIND_OF), every_line))
        return (found.start(1) // 3, found.end(1) // 3) if found else (0, 0)  # three to a character
    found = re2.compile(pattern, options).search(text)
    return (found.start(), found.end()) if found else (0, 0)


def _origins(text: str) -> list[int]:
    """Return, for each character of the folded text, the index of the one that it was made from."""
    places, gap = list[int](), None
    for at, character in enumerate(text):
        if is_space(character):
            gap = at if places and gap is None else gap
        elif folded := fold(character):
            places += [*([] if gap is None else [gap]), *[at] * len(folded)]
            gap = None
    return places
