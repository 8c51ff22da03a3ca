"""Texts as numbers.

Each constant has its own number, and any other number is some other text. Each text test is an
unknown function of the number, held to facts that are true of the real test. The real functions
satisfy every fact, so a proof holds for real texts.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice, permutations, product
from typing import TYPE_CHECKING, Any, NamedTuple

from playbook_compiler.proofs.samples import samples
from playbook_compiler.proofs.smt import (
    Preference,
    SmtProblem,
    Sort,
    at_most,
    both,
    either,
    equal,
    no,
)
from playbook_runtime.expressions.builtins.text import lower
from playbook_runtime.patterns import matcher, plain_matcher

if TYPE_CHECKING:
    from playbook_compiler.proofs.solver import Solution

_LONGEST_WITNESS = 100_000
_MOST_CANDIDATES = 400


class Test(NamedTuple):
    """A test against a constant: a text, a pattern, or for `in` a list too long to spell out."""

    op: str
    operand: Any

    def holds(self, text: str) -> bool:
        match self.op:
            case "contains":
                return self.operand in text
            case "starts_with":
                return text.startswith(self.operand)
            case "ends_with":
                return text.endswith(self.operand)
            case "in":
                return text in self.operand
            case "validates":
                return plain_matcher(self.operand, whole=True)(text)
            case "matches":
                return matcher(self.operand)(text)
        raise LookupError(f"there is no text test `{self.op}`")

    def samples(self) -> tuple[str, ...]:
        if self.op == "in":
            return tuple(sorted(self.operand)[:_MOST_CANDIDATES])
        return samples(self.operand) if self.op in ("matches", "validates") else (self.operand,)

    def implies(self, other: "Test") -> bool:
        if self.op == "in":
            return all(map(other.holds, self.operand))
        literal = self.op in ("contains", "starts_with", "ends_with")
        return literal and other.op in ("contains", self.op) and other.holds(self.operand)

    def excludes(self, other: "Test") -> bool:
        if self.op == "in":
            return not any(map(other.holds, self.operand))
        at_one_end = self.op == other.op and self.op in ("starts_with", "ends_with")
        return at_one_end and not (self.holds(other.operand) or other.holds(self.operand))


def tests_of(pattern: str) -> list[Test]:
    """Split a pattern of plain words into tests, of which one holds just when it matches."""
    plain = []
    for part in pattern.split("|"):
        if starting := re.fullmatch(r"(\^?)([\w @-]+)", part):
            plain.append(Test("starts_with" if starting[1] else "contains", starting[2]))
        elif re.fullmatch(r"[\w @-]+\$", part):
            plain += [Test("ends_with", part[:-1] + end) for end in ("", "\n", "\r\n", "\r")]
        else:
            return [Test("matches", pattern)]
    return plain


class Texts:
    """The texts of one problem."""

    def __init__(self, problem: SmtProblem, for_witness: bool) -> None:
        self._problem = problem
        self._for_witness = for_witness
        self._numbers: dict[str, int] = {}
        self._functions: dict[object, str] = {}
        self._subjects: dict[str, str] = {}  # a readable constant for each term that is examined
        self._tests: dict[str, dict[Test, str]] = {}
        self._lowered: dict[str, str] = {}
        self._lengths: dict[str, str] = {}

    def constant(self, text: str) -> str:
        return str(self._numbers.setdefault(text, len(self._numbers)))

    def test(self, test: Test, term: str) -> str:
        tests = self._tests.setdefault(subject := self._subject(term), {})
        if test not in tests:
            tests[test] = self._problem.readable("Bool", self._apply(test, "Bool", subject))
            if self._for_witness:
                self._problem.prefer(no(tests[test]), Preference.PLAIN)
        return tests[test]

    def relation(self, op: str, text: str, part: str) -> str:
        """A test with no constant operand. All that is known is that a text passes on itself."""
        same = equal(text, part)
        return same if self._for_witness else either(same, self._apply(op, "Bool", text, part))

    def lower(self, term: str) -> str:
        if (subject := self._subject(term)) not in self._lowered:
            lowered = self._lowered[subject] = self._subject(self._apply("lower", "Int", subject))
            self._problem.require(equal(self._apply("lower", "Int", lowered), lowered))
            if self._for_witness:
                self._problem.prefer(equal(lowered, subject), Preference.PLAIN)
        return self._lowered[subject]

    def length(self, term: str) -> str:
        if (subject := self._subject(term)) not in self._lengths:
            length = self._problem.readable("Int", self._apply("length", "Int", subject))
            self._lengths[subject] = length
            empty = equal(subject, self.constant(""))
            self._problem.require(at_most("0", length), equal(equal(length, "0"), empty))
        return self._lengths[subject]

    def finish(self) -> None:
        """Assert the facts, now that all constants and tests are known."""
        require = self._problem.require
        if "lower" in self._functions:
            for text in list(self._numbers):
                self.constant(lower(text))
        for text, number in self._numbers.items():
            for key, function in self._functions.items():
                if isinstance(key, Test):
                    require(equal(f"({function} {number})", str(key.holds(text)).lower()))
                elif key in ("lower", "length"):
                    value = self._numbers[lower(text)] if key == "lower" else len(text)
                    require(equal(f"({function} {number})", str(value)))
        for subject, tests in self._tests.items():
            for one, other in permutations(tests, 2):
                if one.implies(other):
                    require(tests[other], when=tests[one])
                elif one.excludes(other):
                    require(no(both(tests[one], tests[other])))
            for test, result in tests.items():
                self._relate_to_subject(subject, test, result)

    def _relate_to_subject(self, subject: str, test: Test, result: str) -> None:
        require = self._problem.require
        literal = test.op in ("contains", "starts_with", "ends_with")
        if literal and not test.operand:
            require(result)
        if literal and lower(test.operand) != test.operand and subject in self._lowered.values():
            require(no(result))
        if literal and test.operand.isascii() and subject in self._lowered:
            small = Test(test.op, lower(test.operand))
            for other, holds in self._tests.get(self._lowered[subject], {}).items():
                require(holds, when=result if small.implies(other) else "false")
        if subject in self._lengths and (literal or self._for_witness):
            least = min(map(len, test.samples()), default=0)
            require(at_most(str(least), self._lengths[subject]), when=result)

    def _subject(self, term: str) -> str:
        if term not in self._subjects:
            name = self._problem.readable("Int", term)
            self._subjects[term] = self._subjects[name] = name
        return self._subjects[term]

    def _apply(self, key: object, sort: Sort, *terms: str) -> str:
        if key not in self._functions:
            arguments: list[Sort] = ["Int"] * len(terms)
            self._functions[key] = self._problem.fresh(sort, *arguments)
        return f"({self._functions[key]} {' '.join(terms)})"

    def speller(self, solution: "Solution") -> Callable[[int], str]:
        """Return a function from a solution's numbers to texts that fit what it says of them."""
        read = solution.integer
        known = {number: text for text, number in self._numbers.items()}
        lengths = {read(subject): read(name) for subject, name in self._lengths.items()}
        lowered = {read(subject): read(name) for subject, name in self._lowered.items()}
        facts: dict[int | None, dict[Test, bool]] = {}
        for subject, tests in self._tests.items():
            outcomes = {test: solution.holds(name) for test, name in tests.items()}
            facts.setdefault(read(subject), {}).update(outcomes)

        def spell(number: int) -> str:
            if number in known:
                return known[number]
            small = lowered.get(number)
            own, theirs = facts.get(number, {}), facts.get(small, {})
            target = None if small is None else known.get(small)
            length = lengths.get(number, None if small is None else lengths.get(small))

            def flaws(text: str) -> tuple[int, bool, bool]:
                wrong = sum(test.holds(text) != wanted for test, wanted in own.items())
                wrong += sum(test.holds(lower(text)) != wanted for test, wanted in theirs.items())
                wrong += target not in (None, lower(text))
                return wrong, text in known.values(), length not in (None, len(text))

            wanted = [test for test, holds in [*own.items(), *theirs.items()] if holds]
            best = None
            for text in islice(_candidates(wanted, target, length), _MOST_CANDIDATES):
                if best is None or flaws(text) < flaws(best):
                    best = text
                    if not any(flaws(text)):
                        break
            known[number] = best or ""
            if small is not None:
                known.setdefault(small, lower(known[number]))
            return known[number]

        return spell


def _candidates(wanted: list[Test], lowered: str | None, length: int | None) -> Iterator[str]:
    """Yield texts made of a sample for each test that should hold, with various fillers."""
    if lowered is not None:
        yield from (lowered.upper(), lowered.capitalize(), lowered)
    for test in wanted:
        if test.op in ("in", "validates"):
            yield from test.samples()
    order = {"starts_with": 0, "ends_with": 2}
    choices = [test.samples() or ("",) for test in sorted(wanted, key=lambda t: order.get(t.op, 1))]
    for filler in ("", *"xyzwqjk", "7", *(f"x{number}" for number in range(2, 40))):
        for pieces in islice(product(*choices), 8):
            whole = [
                p for p in dict.fromkeys(pieces) if sum(p in other for other in set(pieces)) == 1
            ]
            text = " ".join(whole)
            if text or filler:
                room = min(length or 0, _LONGEST_WITNESS) - len(text)
                pad = (filler * max(room, 1))[:room] if room > 0 and filler else filler
                gap = " " if text and pad else ""
                yield from (text + pad, pad + text, text + gap + pad[len(gap) :], pad + gap + text)
                yield from (pad.join(pieces), (text + pad).upper())
