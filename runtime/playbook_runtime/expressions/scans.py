"""Answers many tests of one text with one pass over it.

Tests are grouped by the text that they start from, and then by the `lower` and `fold` that they
put it through. Each such form is worked out once. Its patterns go into one RE2 set, and its words
and parts into one Aho-Corasick automaton.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.builtins.prepared import automaton
from playbook_runtime.expressions.tree import Expr

Scan = Callable[[str | None], Collection[int]]
_Numbers = dict[tuple[str, str], list[int]]  # what to report, by kind of test and entry

# Roughly what a test costs alone, in units of one `contains`. A pass pays from `_WORTH_A_PASS`.
_COSTS = {
    "contains": 1, "starts_with": 1, "ends_with": 1, "matches": 48, "has_word": 32,
    "any_contains": 24, "any_starts_with": 16, "any_ends_with": 16, "any_matches": 32,
    "lower": 4, "fold": 24,
}  # fmt: skip
_FORMS = ("lower", "fold")
_WORTH_A_PASS = 48
_LONGEST_LIST = 2000  # a longer one has a search of its own, which is not worth building twice


class TextTest(NamedTuple):
    """Holds if `text`, put through `forms` in order, passes a test of `kind` for some entry."""

    text: Expr
    forms: tuple[str, ...]
    kind: str
    entries: Collection[str]


class Scanned(dict[str | None, Collection[int]]):
    """What a scan found in each text, for the length of one evaluation."""

    __slots__ = ("_scan",)

    def __init__(self, scan: Scan) -> None:
        self._scan = scan

    def __missing__(self, text: str | None) -> Collection[int]:
        found = self[text] = self._scan(text)
        return found


def worth_scanning(nodes: Iterable[Expr]) -> dict[Expr, TextTest]:
    """Return the tests among these nodes whose text has enough of them to share a pass."""
    tests = {node: test for node in nodes if (test := _as_test(node))}
    costs: dict[Expr, int] = {}
    for node, test in tests.items():
        costs[test.text] = costs.get(test.text, 0) + sum(map(_COSTS.__getitem__, test.forms))
        costs[test.text] += _COSTS[node.op]
    return {node: test for node, test in tests.items() if costs[test.text] >= _WORTH_A_PASS}


def compile_scans(numbered: Iterable[tuple[TextTest, int]]) -> dict[Expr, Scan]:
    """Return, for each text, a function that gives the numbers of its tests that hold."""
    texts: dict[Expr, dict[tuple[str, ...], _Numbers]] = {}
    for test, number in numbered:
        numbers = texts.setdefault(test.text, {}).setdefault(test.forms, {})
        for entry in test.entries:
            numbers.setdefault((test.kind, entry), []).append(number)
    return {text: _scan_of(forms) for text, forms in texts.items()}


def _as_test(node: Expr) -> TextTest | None:
    if node.op not in _COSTS or node.op in _FORMS:
        return None
    given = node if node.op == "matches" else node.args[1]
    if given.op not in ("matches", "const", "list") or given.value is None:
        return None
    entries = given.value if given.op == "list" else (given.value,)
    if len(entries) > _LONGEST_LIST:
        return None
    text, forms = node.args[0], tuple[str, ...]()
    if node.op == "has_word":
        from playbook_runtime.text.folding import spellings_of_word

        entries, forms = {word for each in entries for word in spellings_of_word(each)}, ("fold",)
    while text.op in _FORMS:
        text, forms = text.args[0], (text.op, *forms)
    if text.type != "string" or "" in entries:
        return None
    return TextTest(text, forms, node.op.removeprefix("any_"), entries)


def _scan_of(by_forms: Mapping[tuple[str, ...], _Numbers]) -> Scan:
    """Return the scan of one form of a text, which goes on to the forms that are made from it."""
    own = by_forms.get((), {})
    scans = [scan for scan in (_patterns(own), _parts(own)) if scan is not None]
    for form in _FORMS:
        if later := {forms[1:]: x for forms, x in by_forms.items() if forms[:1] == (form,)}:
            scans.append(_after(builtin(form).apply, _scan_of(later)))
    if len(scans) == 1:
        return scans[0]
    return lambda text: {number for scan in scans for number in scan(text)}


def _after(change: Callable[[str], str], scan: Scan) -> Scan:
    return lambda text: () if text is None else scan(change(text))


def _patterns(numbers: _Numbers) -> Scan | None:
    if not (wanted := {x: each for (kind, x), each in numbers.items() if kind == "matches"}):
        return None
    from playbook_runtime.patterns.sets import pattern_set

    search, reported = pattern_set(list(wanted)), list(wanted.values())

    def scan(text: str | None) -> Collection[int]:
        if text is None or not (found := search(text)):
            return ()
        return {number for at in found for number in reported[at]}

    return scan


def _parts(numbers: _Numbers) -> Scan | None:
    wanted: dict[str, list[tuple[str, int, list[int]]]] = {}
    for (kind, entry), each in numbers.items():
        if kind != "matches":
            wanted.setdefault(entry, []).append((kind, len(entry), each))
    if not wanted:
        return None
    from playbook_runtime.text.folding import stands_alone

    search = automaton(wanted.items())

    def scan(text: str | None) -> Collection[int]:
        if text is None:
            return ()
        found: set[int] = set()
        for last, tests in search(text):
            for kind, size, reported in tests:
                if (
                    kind == "contains"
                    or (kind == "has_word" and stands_alone(text, last + 1 - size, last))
                    or (kind == "starts_with" and last + 1 == size)
                    or (kind == "ends_with" and last + 1 == len(text))
                ):
                    found.update(reported)
        return found

    return scan
