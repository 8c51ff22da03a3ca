"""Encodes a typed condition for the solver, following the plain interpreter."""

from functools import reduce
from itertools import islice, permutations
from typing import Any

from playbook_compiler.proofs import guesses
from playbook_compiler.proofs.aggregates import KNOWN_AGGREGATES, Item, aggregate, at_an_end
from playbook_compiler.proofs.arithmetic import as_number, calculate
from playbook_compiler.proofs.layout import Layout
from playbook_compiler.proofs.smt import (
    ONE,
    ZERO,
    SmtProblem,
    Sort,
    Value,
    at_most,
    both,
    choose,
    either,
    equal,
    no,
    real,
    size,
    total,
)
from playbook_compiler.proofs.tables import Row, Tables
from playbook_compiler.proofs.texts import Test, tests_of
from playbook_compiler.proofs.world import World
from playbook_runtime.expressions.builtins import builtin, function
from playbook_runtime.expressions.tree import (
    ACROSS,
    COMPARISONS,
    CONDITIONS,
    STRUCTURE,
    Expr,
    walk,
    without_row,
)
from playbook_runtime.values import ITEM_TYPES, NUMERIC, Type

_TEXT_TESTS = ("contains", "starts_with", "ends_with")
_ORDERINGS = {"eq": "=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LONGEST_LIST = 300  # of texts; a longer one becomes a test of which little is known
_MOST_LANDMARKS = 10
_MOST_RELATED = 20
_MINUS_ONE = Expr("const", "integer", value=-1)
_NULLS: dict[Sort, Value] = {
    "Bool": Value("true", "false"), "Int": Value("true", "0"), "Real": Value("true", ZERO)
}  # fmt: skip


class Encoder:
    """`row` is the current row of the one many-row query that a node may mention."""

    def __init__(self, world: World, layouts: dict[str, Layout], for_witness: bool) -> None:
        self.problem = SmtProblem()
        self.tables = Tables(self.problem, world, layouts, for_witness)
        self._world = world
        self._texts = self.tables.texts
        self._for_witness = for_witness
        self._done: dict[tuple[Expr, Row | None], Value] = {}
        self._unknowns: dict[tuple[object, ...], list[str]] = {}
        self._samples: list[str] = []
        self._rollouts: list[Expr] = []
        self._widths: dict[tuple[object, ...], dict[Any, str]] = {}

    def require(self, goal: Expr) -> None:
        """Finish the problem of meeting `goal`."""
        numbers = [n.value for n in walk(goal) if n.op == "const" and n.type in NUMERIC]
        exact = dict.fromkeys([0, 1, *numbers])
        self.problem.landmarks = [real(each) for each in exact][:_MOST_LANDMARKS]
        if self._for_witness and any(_is_list_test(node) for node in walk(goal)):
            self._samples = guesses.sample_texts(goal)
        self._rollouts = [node for node in walk(goal) if node.op == "in_rollout"]
        self.problem.require(self._holds(goal, None))
        self._texts.finish()

    def _holds(self, node: Expr, row: Row | None) -> str:
        return self._value(node, row).term

    def _value(self, node: Expr, row: Row | None, sort: Sort = "Real") -> Value:
        if node.type == "null":
            return _NULLS[sort]
        key = node, None if node.bare <= self._world.one_row else row
        if key not in self._done:
            null, term = self._encode(node, row)
            share = self.problem.shared
            self._done[key] = Value(share("Bool", null), share(_sort(node.type), term))
        return self._done[key]

    def _row_of(self, query: str, row: Row | None) -> Row:
        return self.tables.rows[query][0] if row is None or query in self._world.one_row else row

    def _encode(self, node: Expr, row: Row | None) -> Value:
        match node.op:
            case "const":
                return Value("false", self._constant(node.value))
            case "column":
                query, name = node.value
                return self.tables.cell(query, self._row_of(query, row), name)
            case "input":
                return self.tables.input(node.value)
            case "now":
                return self.tables.now()
            case op if op in KNOWN_AGGREGATES:
                return aggregate(self.problem, node, self._items(node), self._for_witness)
            case "median" | "percentile" if self._for_witness:
                return guesses.one_value(self.problem, self._items(node))
            case "previous":
                return self._previous(node, self._row_of(node.value, row))
            case "first" | "last":
                times = [self._value(node.args[2], each) for each in self.tables.rows[node.value]]
                result, items = self.problem.fresh(_sort(node.type)), self._items(node)
                return at_an_end(self.problem, node.op, items, times, result, self._for_witness)
            case op if op in ACROSS:
                return self._across(node)
            case _ if node.is_aggregate:
                return Value(self.problem.fresh("Bool"), self.problem.fresh(_sort(node.type)))
            case "if":
                test, sort = self._holds(node.args[0], row), _sort(node.type)
                return _pick(test, *[self._value(arg, row, sort) for arg in node.args[1:]])
            case "coalesce":
                values = [self._value(arg, row, _sort(node.type)) for arg in reversed(node.args)]
                return reduce(lambda rest, first: _pick(first.null, rest, first), values)
            case "neg" if node.type == "duration":  # which can overflow
                return self._value(Expr("mul", node.type, (node.args[0], _MINUS_ONE)), row)
        if node.op in CONDITIONS or node.is_predicate:
            return Value("false", self._condition(node, row))
        return self._function(node, self._arguments(node, row))

    def _arguments(self, node: Expr, row: Row | None) -> list[Value]:
        values = [arg for arg in node.args if arg.op not in ("list", "table")]
        return [self._value(arg, row, _sort(arg.type)) for arg in values]

    def _previous(self, node: Expr, row: Row) -> Value:
        value = self.tables.cell_before(node, row)
        for where in node.args[2:]:
            before = row.before[node.args[1:]]
            self.problem.require(before.present, self._holds(where, before), when=no(value.null))
        return value

    def _across(self, node: Expr) -> Value:
        if self._for_witness:
            rows = self.tables.rows
            return guesses.Across(self.problem, rows, self._value, lambda x: _sort(x.type)).encode(
                node
            )
        if node.op != "peak":
            return Value("false", self.problem.fresh("Bool"))
        if node.value == "sum":
            return Value(self.problem.fresh("Bool"), self.problem.fresh("Real"))
        whole = f"(to_real {self.problem.fresh('Int')})"
        self.problem.require(at_most(ZERO, whole))
        return Value("false", whole)

    def _guessed_test(self, node: Expr, row: Row | None) -> str | None:
        """Say when a test that the solver was not taught holds, for a witness. None if unknown."""
        subject, other = node.args[0], node.args[-1]
        if node.op == "has_item":  # a witness has one item in each list
            test = Expr("in" if other.op == "list" else "eq", "boolean", node.args)
            return self._condition(test, row)
        null, term = self._value(subject, row)
        if node.op == "in_rollout":
            name = next(each.value for each in walk(subject) if each.op == "input")
            field, usual = self._world.inputs[name], self._world.usual_inputs.get(name)
            alike = tuple(each for each in self._rollouts if each.args[0] == subject)
            ids = {equal(term, self._constant(x)): x for x in guesses.ids_for(alike, field, usual)}
            self.problem.require(either(null, *ids))
            return both(no(null), either(*[t for t, id in ids.items() if guesses.is_in(node, id)]))
        if not _is_list_test(node):
            return None
        holds, found = function(node.op), []
        for text in self._samples:
            if holds(f"zq {text} zq", other.value):
                found.append(self._texts.test(Test("contains", f" {text} "), term))
            elif holds(text, other.value):
                found.append(equal(term, self._texts.constant(text)))
        return both(no(null), either(*found))

    def _constant(self, value: object) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return self._texts.constant(value) if isinstance(value, str) else real(as_number(value))

    def _function(self, node: Expr, args: list[Value]) -> Value:
        null, terms = either(*[arg.null for arg in args]), [arg.term for arg in args]

        def lesser(a: str, b: str) -> str:
            return self.problem.shared("Real", choose(at_most(a, b), a, b))

        def greater(a: str, b: str) -> str:
            return self.problem.shared("Real", choose(at_most(a, b), b, a))

        match node.op:
            case "midnight" | "score":
                return args[0]
            case op if op in guesses.UNCHANGED and self._for_witness:
                return args[0]
            case "join" if self._for_witness:  # as if it were just one of its texts
                empty = Value("false", self._constant(""))
                return reduce(lambda rest, text: _pick(text.null, rest, text), args, empty)
            case "hour" | "weekday" if self._for_witness and node.args[1].op == "const":
                return Value(null, guesses.local_time(self.problem, node, args[0]))
            case "neg":
                return Value(null, f"(- {terms[0]})")
            case "abs":
                return Value(null, size(terms[0]))
            case "lower":
                return Value(null, self._texts.lower(terms[0]))
            case "length":
                return Value(null, f"(to_real {self._texts.length(terms[0])})")
            case "least" | "greatest":
                return Value(null, reduce(lesser if node.op == "least" else greater, terms))
            case "clamp":
                return Value(null, lesser(greater(terms[0], terms[1]), terms[2]))
            case "add" | "sub" | "mul" | "div":
                return calculate(self.problem, node, args[0], args[1], self._for_witness)
        return self._unknown(node, args)

    def _unknown(self, node: Expr, args: list[Value]) -> Value:
        """Encode a built-in of which we know only that the same arguments give the same value."""
        sorts: list[Sort] = [_sort(x.type) for x in node.args if x.op not in ("list", "table")]
        terms = [arg.term for arg in args]
        null = either(*[arg.null for arg in args])
        if builtin(node.op).nulls == "is passed in":
            sorts, terms, null = (
                sorts + ["Bool"] * len(args),
                terms + [a.null for a in args],
                "false",
            )
        # By type and not by sort, since the number 7 and a duration of 7 are not one argument.
        shapes = [arg if arg.op in ("list", "table") else arg.type for arg in node.args]
        if (key := (node.op, node.type, *shapes)) not in self._unknowns:
            self._unknowns[key] = [
                self.problem.fresh(s, *sorts) for s in ("Bool", _sort(node.type))
            ]
        gives_null, gives = (f"({name} {' '.join(terms)})" for name in self._unknowns[key])
        if bounds := builtin(node.op).bounds:
            self.problem.require(at_most(real(bounds[0]), gives), at_most(gives, real(bounds[1])))
        if builtin(node.op).gives == "a count":
            self.problem.require(at_most(ZERO, gives))
        is_never_null = node.is_predicate or node.op in ("join", "count_matches")
        return Value(either(null, "false" if is_never_null else gives_null), gives)

    def _relate(self, node: Expr, subject: str, holds: str) -> None:
        """Say that a test of one value holds on a longer list, or a larger share, as well."""
        last = node.args[-1]
        is_list = _is_list_test(node)
        if not is_list and node.op != "in_rollout":
            return
        width = frozenset([last.value]) if is_list and last.op == "const" else last.value
        others = self._widths.setdefault((node.op, subject, *node.args[1:-1]), {})
        is_reversed = builtin(node.op).signature.parameters[-1].avoids_list
        for other, term in islice(others.items(), _MOST_RELATED):
            for narrow, wide in permutations([(width, holds), (other, term)]):
                if narrow[0] <= wide[0]:
                    cause, effect = (wide, narrow) if is_reversed else (narrow, wide)
                    self.problem.require(effect[1], when=cause[1])
        others[width] = holds

    def _condition(self, node: Expr, row: Row | None) -> str:
        op, args = node.op, node.args
        if op in ("and", "or"):
            return (both if op == "and" else either)(*[self._holds(arg, row) for arg in args])
        if op == "not":
            return no(self._holds(args[0], row))
        if op == "test":
            present = [self._row_of(query, row).present for query in sorted(node.needs_row)]
            return both(*present, self._holds(args[0], row))
        if op in ("pick", "any", "all"):
            return self._quantifier(node)
        if op == "at_least":
            held = total(choose(self._holds(arg, row), ONE, ZERO) for arg in args[1:])
            return at_most(real(args[0].value), held)
        if op == "is_null":
            return self._value(args[0], row).null
        if any(arg.type == "null" for arg in args):
            return "false"
        if op not in COMPARISONS and op not in _TEXT_TESTS:
            if self._for_witness and (guessed := self._guessed_test(node, row)):
                return guessed
            null, holds = self._unknown(node, values := self._arguments(node, row))
            self._relate(node, values[0].term, holds)
            return both(no(null), holds)
        subject = self._value(args[0], row)
        return both(no(subject.null), self._predicate(node, subject.term, row))

    def _quantifier(self, node: Expr) -> str:
        rows, body = self.tables.rows[node.value], node.args[0]
        if node.op == "all":
            each = [either(no(row.present), self._holds(body, row)) for row in rows]
            return both(either(*[row.present for row in rows]), *each)
        some = [both(row.present, self._holds(body, row)) for row in rows]
        if node.op == "pick":
            some.append(self._holds(without_row(body, node.value), None))
        return either(*some)

    def _predicate(self, node: Expr, subject: str, row: Row | None) -> str:
        if node.op == "is_true":
            return subject
        if node.op == "matches":
            return either(*[self._texts.test(each, subject) for each in tests_of(node.value)])
        other = node.args[1]
        if other.op == "list":
            if other.type == "string" and len(other.value) > _LONGEST_LIST:
                return self._texts.test(Test("in", other.value), subject)
            return either(*[equal(subject, self._constant(item)) for item in sorted(other.value)])
        if other.op == "values":
            found = either(
                *[both(each.counts, equal(each.term, subject)) for each in self._items(other)]
            )
            # Only witness rows were given partners. Any other may find one that is not here.
            asks_from_a_row = not node.bare <= self._world.one_row
            if (
                row is None
                or row.is_witness
                or not asks_from_a_row
                or other.value in self._world.one_row
            ):
                return found
            return either(found, self.problem.fresh("Bool"))
        if node.op in _TEXT_TESTS and other.op == "const":
            return self._texts.test(Test(node.op, other.value), subject)
        null, term = self._value(other, row)
        if node.op in _TEXT_TESTS:
            return both(no(null), self._texts.relation(node.op, subject, term))
        return both(no(null), f"({_ORDERINGS[node.op]} {subject} {term})")

    def _items(self, node: Expr) -> list[Item]:
        items = []
        for row in self.tables.rows[node.value]:
            null, term = self._value(node.args[0], row)
            counts = both(row.present, self._holds(node.args[1], row), no(null))
            items.append(Item(row, self.problem.shared("Bool", counts), term))
        return items


def _is_list_test(node: Expr) -> bool:
    """Say whether a built-in tests a text against constant entries."""
    if not node.is_predicate or node.op in STRUCTURE or node.args[0].type != "string":
        return False
    return builtin(node.op).entry is not None and node.args[-1].op in ("list", "const")


def _sort(kind: Type) -> Sort:
    kind = ITEM_TYPES.get(kind, kind)
    return "Bool" if kind == "boolean" else "Int" if kind in ("string", "any") else "Real"


def _pick(test: str, then: Value, otherwise: Value) -> Value:
    return Value(choose(test, then.null, otherwise.null), choose(test, then.term, otherwise.term))
