"""Finds every row, and every part of a text, on which a rule's match rests.

A result's explanation keeps only the first few, which is enough to show that the rule holds.
"""

import re
from collections.abc import Iterator
from typing import Any

import re2

from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.interpreter import Interpreter, Picked, Truth, signals_of
from playbook_runtime.expressions.tree import ACROSS, STRUCTURE, Expr
from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.patterns.marking import UnsupportedError, mark_pattern, mark_text
from playbook_runtime.patterns.matching import USUAL_MEMORY, differences, re2_options
from playbook_runtime.patterns.tokens import read_tokens
from playbook_runtime.text.folding import fold, is_space, stands_alone

Span = tuple[int, int]
_MOST_TEXTS = 500  # in which words are marked
_OF_WORDS = ("has_word", "has_lookalike")
_OF_NAMES = ("in_domain", "links_to", "links_outside", "in_network")
_WHOLE_NAME = r"(?<![a-z0-9-]){}(?![a-z0-9@-]|\.[a-z0-9])"  # and not a piece of another name


class Matches:
    """`rows` has the indexes by query, `spans` the parts by text, and `words` those parts."""

    def __init__(self, condition: Expr, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self.rows: dict[str, set[int]] = {}
        self.spans: dict[str, list[Span]] = {}
        self.words: dict[str, None] = {}
        self._done: set[Expr] = set()
        self._by_value: dict[Expr, dict[Any, list[int]]] = {}
        self._follow(condition, {}, True)

    def _follow(self, node: Expr, picked: Picked, holds: bool) -> None:
        """Go into each part of a condition that gives it its truth."""
        truth, wanted = self._interpreter.truth, Truth.TRUE if holds else Truth.FALSE
        if node.op in ("and", "or"):
            for arg in (each for each in node.args if truth(each, picked) is wanted):
                self._follow(arg, picked, holds)
        elif node.op in ("not", "test"):
            self._follow(node.args[0], picked, holds == (node.op == "test"))
        elif node.op in ("pick", "any", "all"):
            if holds:
                self._each_row(node, node.args[0])
            elif node.op == "all":
                passing = set(self._interpreter.passing(node.args[0], node.value))
                every = range(len(self._interpreter.rows.get(node.value, ())))
                self.rows.setdefault(node.value, set()).update(set(every) - passing)
        else:
            self._value(node, picked)
            if holds and node.is_predicate and node.op not in ACROSS:
                self._words(node, picked)

    def _each_row(self, node: Expr, test: Expr) -> None:
        if node in self._done:
            return
        self._done.add(node)
        query, interpreter = node.value, self._interpreter
        extreme = interpreter.value(node, {}) if node.op in ("min", "max") else None
        for index in interpreter.passing(test, query):
            picked = {query: interpreter.rows[query][index]}
            item = interpreter.value(node.args[0], picked) if node.is_aggregate else True
            is_tally = node.op == "sum" and node.args[0].op == "if"  # as in sum(if(c, 1, 0))
            if item is None or (is_tally and not item):
                continue
            if node.op not in ("min", "max") or item == extreme:
                self.rows.setdefault(query, set()).add(index)
                self._follow(test, picked, True)
                if is_tally:
                    self._value(node.args[0], picked)

    def _value(self, node: Expr, picked: Picked) -> None:
        interpreter = self._interpreter
        if node.op == "in" and node.args[1].op == "values":
            self._listed(node.args[1], interpreter.value(node.args[0], picked))
            self._value(node.args[0], picked)
        elif node.op == "score":
            for test in (each.args[0] for each in signals_of(node)):
                if interpreter.truth(test) is Truth.TRUE:
                    self._follow(test, {}, True)
        elif node.is_aggregate:
            self._each_row(node, node.args[1])
        elif node.op == "column" and node.value[0] not in picked:
            if interpreter.rows.get(node.value[0]):
                self.rows.setdefault(node.value[0], set()).add(0)
        elif node.op == "if":
            holds = bool(interpreter.value(node.args[0], picked))
            self._follow(node.args[0], picked, holds)
            self._value(node.args[1 if holds else 2], picked)
        elif not (node.is_over_rows or node.op in ACROSS):  # the explanation lists a window whole
            for arg in node.args:
                self._value(arg, picked)

    def _listed(self, values: Expr, wanted: Any) -> None:
        query, interpreter = values.value, self._interpreter
        if values not in self._by_value:
            by_value = self._by_value[values] = {}
            for index in interpreter.passing(values.args[1], query):
                value = interpreter.value(values.args[0], {query: interpreter.rows[query][index]})
                by_value.setdefault(value, []).append(index)
        if wanted is not None:
            self.rows.setdefault(query, set()).update(self._by_value[values].pop(wanted, ()))

    def _words(self, test: Expr, picked: Picked) -> None:
        subject, forms = test.args[0], list[str]()
        while subject.op in ("lower", "fold"):
            subject, forms = subject.args[0], [subject.op, *forms]
        given = [self._interpreter.value(arg, picked) for arg in test.args]
        original = self._interpreter.value(subject, picked)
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
