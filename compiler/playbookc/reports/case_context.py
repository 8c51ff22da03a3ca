"""What a case's page and its text show beyond its result, which takes the playbook to work out.

A result's explanation keeps only the first few rows, which show that the rule holds. A page marks
every row, and every part of a text, on which the match rests.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import cycle
from typing import Any

import re2

from playbook_runtime import Result
from playbook_runtime.audit.masking import Columns, reads_any
from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.describe import describe, is_timed, literal
from playbook_runtime.expressions.interpreter import Interpreter, Truth, signals_of
from playbook_runtime.expressions.tree import (
    ACROSS,
    ENDS,
    FOREVER,
    QUANTIFIERS,
    STRUCTURE,
    TRUE,
    Expr,
    negate,
    walk,
)
from playbook_runtime.expressions.windows import Window, split_window
from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.patterns.marking import UnsupportedError, mark_pattern, mark_text
from playbook_runtime.patterns.matching import differences
from playbook_runtime.patterns.plain import USUAL_MEMORY, re2_options
from playbook_runtime.patterns.tokens import read_tokens
from playbook_runtime.plan import Plan, Query, Rule
from playbook_runtime.run.findings import findings_of
from playbook_runtime.run.reasons import SOURCES, Reason, readings
from playbook_runtime.run.shadows import View
from playbook_runtime.text.folding import fold, is_space, stands_alone
from playbook_runtime.values import to_json
from playbookc.reports.null_misses import interpreter_of, lacked_by
from playbookc.reports.row_marks import Role, Stretch, Use

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*" """.strip()
_NAME = r"(?<![\w.])[^\W\d]\w*+(?![.(])"
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "true", "false", "between", "where"}
Span = tuple[int, int]
_NO_TIME = timedelta(0)
_MOST_TEXTS = 500  # in which words are marked
_OF_ONE_ROW = ENDS | {"min", "max"}
_OF_OTHER_ROWS = ACROSS | {"previous", "score", "values"}
_GROWING = ("count", "count_distinct", "sum")  # each row that passes the `where` adds to these
_OF_WORDS = ("has_word", "has_lookalike")
_OF_NAMES = ("in_domain", "links_to", "links_outside", "in_network")
_WHOLE_NAME = r"(?<![a-z0-9-]){}(?![a-z0-9@-]|\.[a-z0-9])"  # and not a piece of another name


def context_of(
    plan: Plan,
    data: dict[str, Any],
    result: Result,
    hidden: Columns = (),
    has_words: bool = True,
    parts: dict[Any, Any] | None = None,
) -> dict[str, Any]:
    """Describe a result, given as JSON data too. A rule that reads what is hidden is not run.

    Only a page marks words, and to find them takes a look at every row that is marked. For many
    results of one playbook, give the same `parts`, as `interpreter_of` describes.
    """
    rules = {rule.id: rule for rule in plan.rules + plan.tags}
    lacked = lacked_by(plan, data)
    context = {
        "target_confidence": plan.policy.target_confidence,
        "labels": {label.id: label.description for label in plan.labels},
        "review_labels": [label.id for label in plan.labels if label.review],
        "lacked": lacked,
        "origins": {query.id: origin_of(query) for query in plan.queries},
        "time_columns": {query.id: _time_columns(query) for query in plan.queries},
        "axes": {query.id: _axis_of(query) for query in plan.queries},
        "open_rules": [
            {"id": rule.id, "label": rule.label, "description": rule.description}
            | {"needs": lacked[rule.id]}
            for rule in map(rules.__getitem__, data["undecided_rules"])
        ],
    }
    if (rule := rules.get(data["hard_rule_triggered"])) is not None:
        context["written_out"] = _written_out(rule)
        context["scores"] = [node.value for node in walk(rule.condition) if node.op == "score"]
        if rule.id not in result.assumed_rules and not reads_any([rule.condition], hidden):
            found = Matches(rule.condition, interpreter_of(plan, result, parts), has_words)
            context |= found.as_context() | {"words": list(found.words)}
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
    return f"{what} in the {span} before this case{same}."


def _time_columns(query: Query) -> list[str]:
    return [column.name for column in query.columns if column.type == "datetime"]


def _axis_of(query: Query) -> tuple[str | None, int | None]:
    """Return the column that dates a query's rows, if that is clear, and a history's reach."""
    if query.history is not None:
        return query.history.time, query.history.within_us
    times = _time_columns(query)
    return times[0] if len(times) == 1 and not query.one_row else None, None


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
    """The rows, the stretches of time and the words on which a condition's truth rests."""

    def __init__(self, condition: Expr, interpreter: Interpreter, has_words: bool = True) -> None:
        self._has_words = has_words
        self.spans: dict[str, list[Span]] = {}  # by text
        self.words: dict[str, None] = {}  # what stands in those spans
        self._rows: dict[tuple[Expr | None, str, Role], set[int]] = {}
        self._totals: dict[Expr, Any] = {}  # of the aggregates, as JSON data
        self._stretches: dict[Stretch, None] = {}
        self._done: set[tuple[Expr, Role]] = set()
        self._by_value: dict[Expr, dict[Any, list[int]]] = {}
        self._indexes: dict[str, dict[int, int]] = {}  # of a query's rows, by their `id`
        self._follow(Reason(interpreter, condition, {}))

    def as_context(self) -> dict[str, Any]:
        """Return its part of a result's `context`."""
        uses = []
        for (node, query, role), rows in self._rows.items():
            use = Use(query, role, sorted(rows))
            if node is not None:
                total = self._totals.get(node)
                use = use._replace(part=describe(node), total=total, is_example=node.op in ACROSS)
            uses.append(use)
        return {"uses": uses, "stretches": list(self._stretches), "spans": self.spans}

    def _follow(self, reason: Reason) -> None:
        node = reason.node
        if node.op in ("and", "or", "not", "test"):
            for each in reason.grounds():
                self._follow(each)
        elif node.op in QUANTIFIERS:
            self._quantifier(reason)
        else:
            self._readings(reason)
            if self._has_words and reason.holds and node.is_predicate and node.op not in ACROSS:
                self._words(reason)

    def _is_new(self, node: Expr, role: Role) -> bool:
        """Say whether a pass over rows has yet to be made. A row's test may hold one."""
        is_new = (node, role) not in self._done
        self._done.add((node, role))
        return is_new

    def _quantifier(self, reason: Reason) -> None:
        node = reason.node
        if not self._is_new(node, "matched"):
            return
        behind = list(reason.rows_behind())
        self._recent(node.value, node.args[0])
        # A false `any` rests on every row, though none matched. A false `all`, on those that fail.
        if reason.holds or node.op != "all":
            self._mark(node, node.value, "matched", behind if reason.holds else ())
        else:
            self._mark(negate(node), node.value, "matched", behind)
        if self._leads_on(node):
            for index in behind:
                self._follow(reason.on_row(index))

    def _leads_on(self, node: Expr) -> bool:
        """Say whether a look at one of its rows can mark a word, or any other row."""
        return any(
            (self._has_words and each.type == "string")
            or each.is_over_rows
            or each.op in _OF_OTHER_ROWS
            or (each.op == "column" and each.value[0] != node.value)
            for each in walk(*node.args)
        )

    def _aggregate(self, reason: Reason) -> None:
        node, item = reason.node, reason.node.args[0]
        # As in sum(if(c, 1, 0)). If both branches add something, no row is singled out.
        is_tally = node.op == "sum" and item.op == "if" and any(map(_is_nothing, item.args[1:]))
        has_test = is_tally or split_window(node.args[1])[1] != TRUE
        singles_out = node.op in _OF_ONE_ROW or (has_test and node.op in _GROWING)
        # Inside another row's test, it is only what that row is measured against.
        role: Role = "matched" if singles_out and not reason.picked else "counted"
        if not self._is_new(node, role):
            return
        self._totals[node] = to_json(reason.value())
        self._recent(node.value, node.args[1])
        items = {index: reason.item(index) for index in reason.rows_behind()}
        behind = [at for at, x in items.items() if x is not None and (x or not is_tally)]
        self._mark(node, node.value, role, behind)
        if self._leads_on(node):
            for index in behind:
                self._follow(on_row := reason.on_row(index))
                if item.args:
                    self._readings(on_row.about(item))

    def _across(self, reason: Reason) -> None:
        node = reason.node
        role: Role = "counted" if reason.picked and node.op == "peak" else "matched"
        if not self._is_new(node, role):
            return
        rows, steps = findings_of(reason)[1], [arg for arg in node.args if arg.op == "events"]
        for step in steps:
            self._recent(step.value, step.args[0])
            self._mark(node, step.value, role, ())
        # A peak has one step for all of its rows, and a sequence a row for each step.
        for step, (query, index) in zip(cycle(steps), rows, strict=False):
            on_row = Reason(reason.case, step.args[0], {query: reason.case.rows[query][index]})
            if on_row.about(step.args[2]).value() is not None:
                self._mark(node, query, role, [index])
                self._follow(on_row)
        if rows and is_timed(node) and (length := node.args[0].value) < FOREVER:
            columns = {step.value: _column_of(step.args[1]) for step in steps}
            query, index = rows[-1 if node.op == "peak" else 0]
            anchor = query, index, columns[query]
            for query, column in columns.items():
                self._stretches[Stretch(query, column, node.op, length, anchor)] = None

    def _readings(self, reason: Reason) -> None:
        for node in readings(reason.node, stop=SOURCES | {"if"}):
            each, rows = reason.about(node), reason.case.rows
            if node.op == "in":
                self._listed(each)
            elif node.is_aggregate:
                self._aggregate(each)
            elif node.op in ACROSS:
                self._across(each)
            elif node.op == "previous" and reason.holds:
                self._previous(each)
            elif node.op == "score":
                for signal in (Reason(reason.case, term.args[0], {}) for term in signals_of(node)):
                    if signal.is_known_as(True):
                        self._follow(signal)
            elif node.op == "if":
                test, then, otherwise = each.parts()
                test.holds = bool(test.value())
                self._follow(test)
                self._readings(then if test.holds else otherwise)
            elif node.op in QUANTIFIERS:
                each.holds = bool(each.value())
                self._quantifier(each)
            elif node.op == "column" and (q := node.value[0]) not in each.picked and rows.get(q):
                self._mark(None, q, "matched", [0])

    def _listed(self, test: Reason) -> None:
        subject, values = test.parts()
        # Many rows may be looked up in one list, so its rows are grouped by value once.
        node = values.node
        if test.node not in self._by_value:
            by_value = self._by_value[test.node] = {}
            self._recent(node.value, node.args[1])
            for index in values.passing():
                by_value.setdefault(values.item(index), []).append(index)
        if (wanted := subject.value()) is not None:
            self._mark(test.node, node.value, "matched", self._by_value[test.node].pop(wanted, ()))

    def _previous(self, reason: Reason) -> None:
        query, case = reason.node.value, reason.case
        if query not in self._indexes:
            self._indexes[query] = {id(row): at for at, row in enumerate(case.rows.get(query, ()))}
        if (row := case.row_before(reason.node, reason.picked)) is not None:
            self._mark(reason.node, query, "counted", [self._indexes[query][id(row)]])

    def _recent(self, query: str, test: Expr) -> None:
        bounds = list(_bounds_in(test))
        for (time, length), is_start in bounds:
            ends = [x.length for x, starts in bounds if not starts and x.time == time]
            if is_start and time.bare == {query} and (ago := max(ends, default=_NO_TIME)) < length:
                self._stretches[Stretch(query, _column_of(time), "recent", length, ago=ago)] = None

    def _mark(self, node: Expr | None, query: str, role: Role, indexes: Iterable[int]) -> None:
        self._rows.setdefault((node, query, role), set()).update(indexes)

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


def _is_nothing(node: Expr) -> bool:
    return node.op == "const" and not node.value


def _bounds_in(test: Expr) -> Iterator[tuple[Window, bool]]:
    """Yield each window that a row must be in, with True, or must come before, with False.

    They are written `within D`, or as a comparison of `t` with `now - D` or of `now - t` with `D`.
    """
    if window := split_window(test)[0]:
        yield window, True
    for part in test.args if test.op == "and" else (test,):
        if part.op != "test" or (order := part.args[0]).op not in ("lt", "le", "gt", "ge"):
            continue
        less, more = order.args if order.op in ("lt", "le") else reversed(order.args)
        for since, other, is_start in ((less, more, True), (more, less, False)):
            if since.op == "sub" and since.args[0].op == "now":
                taken = since.args[1]
                length, time = (other, taken) if other.op == "const" else (taken, other)
                is_length = (length.op, length.type) == ("const", "duration")
                if is_length and time.op == "column" and length.value > _NO_TIME:
                    yield Window(time, length.value), is_start


def _column_of(time: Expr) -> str:
    """Return the name of a time column, or of the date whose midnight this is."""
    return str(next(node for node in walk(time) if node.op == "column").value[1])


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
