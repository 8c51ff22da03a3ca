"""Builds one Python function, as an `ast`, that finds the first condition to hold.

Authors' text only ever becomes a constant, and no source string is executed. Whatever does not
depend on the current row is computed before the loop over rows, so loops never nest.
"""

import ast
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import groupby, islice
from typing import Any, cast

from playbook_runtime.expressions import pyast as py
from playbook_runtime.expressions.builtins import builtin, function
from playbook_runtime.expressions.tree import (
    ACROSS,
    CONDITIONS,
    ENDS,
    FALSE,
    SEVERAL,
    TRUE,
    Expr,
    walk,
    without_row,
)
from playbook_runtime.numbers import Exact
from playbook_runtime.patterns import matcher
from playbook_runtime.values import NUMERIC, Row

Evaluator = Callable[[Mapping[str, Sequence[Row]], Mapping[str, Any], datetime | None], Any]
Tagged = tuple[Expr, str | int]  # a condition, and what to return if it is the first to hold

FEWEST_INDEXED = 48  # below this, trying each rule is quicker
_ORDERINGS = {"eq": ast.Eq(), "lt": ast.Lt(), "le": ast.LtE(), "gt": ast.Gt(), "ge": ast.GtE()}
_TEXT_METHODS = {"starts_with": "startswith", "ends_with": "endswith"}
_NEVER_NULL = CONDITIONS | SEVERAL | {"now"}
_PLAIN = {
    "test",
    "and",
    "or",
    "not",
    "const",
    "list",
    "column",
    "input",
    "in",
    "is_true",
    "is_null",
}
_PLAIN |= {"contains", *_ORDERINGS, *_TEXT_METHODS}
_MOST_IN_ONE_LOOP = 4  # an early match pays for the tests of the others
_ROW = "row"
_UNSET = ...


class _NoRow(dict[str, None]):
    def __missing__(self, column: str) -> None:
        return None


_NO_ROW = _NoRow()


def compile_in_order(
    conditions: Sequence[Tagged], ending: Sequence[ast.stmt] = (), names: Mapping[str, Any] = {}
) -> Evaluator:
    """Return a function that tries each condition in turn, and then runs `ending` with `names`."""
    builder = _Builder([condition for condition, _ in conditions])
    body: list[ast.stmt] = []
    for query, neighbours in groupby(conditions, lambda each: builder.plain_loop(each[0])):
        while some := list(islice(neighbours, _MOST_IN_ONE_LOOP if query else 1)):
            builder.temporaries = 0
            if query and len(some) > 1:
                body += builder.one_loop(query, some)
            else:
                body += builder.branch(some[0][0], py.give(py.const(some[0][1])))
    body = [*builder.prologue, *body, *ending, py.give(py.const(None))]
    return cast(Evaluator, py.function(["rows", "inputs", "now"], body, {**builder.names, **names}))


def compile_values(nodes: Sequence[Expr]) -> Evaluator:
    """Return a function that gives a tuple of these values, none of which may need a `pick`."""
    builder, block = _Builder(list(nodes)), list[ast.stmt]()
    values = [builder._save(builder._value(node, block, None), block) for node in nodes]
    body = [*builder.prologue, *block, py.give(ast.Tuple(values, ast.Load(), **py.AT))]
    return cast(Evaluator, py.function(["rows", "inputs", "now"], body, builder.names))


def compile_passing(test: Expr, query: str) -> Evaluator:
    """Return a function that gives the indexes of the rows of a query that pass a test."""
    builder, block = _Builder([test]), list[ast.stmt]()
    passes = builder._condition(test, block, query)
    keep = ast.Expr(py.method(py.load("kept"), "append", py.load("at")), **py.AT)
    pair = ast.Tuple([py.store("at"), py.store(_ROW)], ast.Store(), **py.AT)
    rows = py.call(builder._global(enumerate), builder._rows(query))
    block.append(py.assign("kept", ast.List([], ast.Load(), **py.AT)))
    block.append(ast.For(pair, rows, [py.when(passes, [keep])], [], **py.AT))
    body = [*builder.prologue, *block, py.give(py.load("kept"))]
    return cast(Evaluator, py.function(["rows", "inputs", "now"], body, builder.names))


class _Builder:
    """Each method returns an expression, and appends to `block` what must run before it."""

    def __init__(self, conditions: list[Expr]) -> None:
        self.names: dict[str, Any] = {}
        self.prologue: list[ast.stmt] = []
        self.temporaries = 0
        self._variables: dict[object, str] = {}
        uses = Counter(conditions)
        uses.update(arg for node in walk(*conditions) for arg in node.args)
        self._shared = {x for x, n in uses.items() if n > 1 and (x.is_over_rows or x.op in ACROSS)}
        self._shared.update(node for node in walk(*conditions) if node.is_aggregate)
        self._ordered = {node.value for node in uses if node.op == "previous"}
        # For a test that shares a pass over its text: that text, the pass, and the test's number.
        self._scanned: dict[Expr, tuple[Expr, Callable[[], object], int]] = {}
        if tests_much_text(uses):
            from playbook_runtime.expressions.scans import Scanned, compile_scans, worth_scanning

            tests = worth_scanning(uses)
            scans = compile_scans((test, number) for number, test in enumerate(tests.values()))
            starts = {text: partial(Scanned, scan) for text, scan in scans.items()}
            for number, (node, test) in enumerate(tests.items()):
                self._scanned[node] = test.text, starts[test.text], number

    def branch(self, node: Expr, then: ast.stmt) -> list[ast.stmt]:
        """Return statements that run `then`, which leaves the function, if `node` holds."""
        block: list[ast.stmt] = []
        if node.op == "or":
            for arg in node.args:
                block += self.branch(arg, then)
        elif node.op == "and":
            *first, last = _cheapest_first(node.args)
            test = self._chain("and", first, block)
            block.append(py.when(test, self.branch(last, then)))
        elif node.op in ("pick", "any") and node not in self._shared:
            test = self._condition(node.args[0], block, node.value)
            block.append(py.loop(_ROW, self._rows(node.value), py.when(test, [then])))
            if (rest := _if_empty(node)) != FALSE:
                block += self.branch(rest, then)
        else:
            block.append(py.when(self._condition(node, block, None), [then]))
        return block

    def plain_loop(self, node: Expr) -> str | None:
        """Return the query, if `node` only asks whether one of its rows passes some quick tests."""
        if node.op not in ("pick", "any") or node in self._shared or _if_empty(node) != FALSE:
            return None
        is_plain = all(x.op in _PLAIN and x not in self._scanned for x in walk(node.args[0]))
        return node.value if is_plain else None

    def one_loop(self, query: str, conditions: Sequence[Tagged]) -> list[ast.stmt]:
        """Return statements that give the tag of the first to hold, in one pass over the rows.

        A later row may pass an earlier test, so only the very first can end the loop.
        """
        best, block = self._temporary(), list[ast.stmt]()
        tests = [self._condition(node.args[0], block, query) for node, _ in conditions]
        tags = tuple(tag for _, tag in conditions)
        each_row = [py.when(tests[0], [py.give(py.const(tags[0]))])]
        for rank, test in enumerate(tests[1:], 1):
            is_better = py.compare(py.const(rank), ast.Lt(), py.load(best))
            each_row.append(
                py.when(py.all_of([test, is_better]), [py.assign(best, py.const(rank))])
            )
        none = py.const(len(tags))
        tag = ast.Subscript(py.const(tags), py.load(best), ast.Load(), **py.AT)
        return [
            *block,
            py.assign(best, none),
            ast.For(py.store(_ROW), self._rows(query), each_row, [], **py.AT),
            py.when(py.compare(py.load(best), ast.Lt(), none), [py.give(tag)]),
        ]

    def _condition(self, node: Expr, block: list[ast.stmt], looping: str | None) -> ast.expr:
        """Build something truthy or falsy. `looping` is the query of the enclosing loop."""
        if looping is not None and looping not in node.bare and node.op != "const":
            return self._save(self._condition(node, block, None), block)
        match node.op:
            case "test":
                guards = [self._rows(query) for query in sorted(node.needs_row - {looping})]
                return py.all_of([*guards, self._condition(node.args[0], block, looping)])
            case "not":
                return py.negated(self._condition(node.args[0], block, looping))
            case "and" | "or" if looping is None:
                return self._chain(node.op, _cheapest_first(node.args), block)
            case "and" | "or":
                args = sorted(node.args, key=_is_costly)
                parts = [self._condition(arg, block, looping) for arg in args]
                return py.all_of(parts) if node.op == "and" else py.any_of(parts)
            case "const" | "pick" | "any" | "all":
                return self._value(node, block, looping)
            case "sequence" | "absence":
                return self._across(node, block)
            case "at_least":
                least, *parts = [self._value(arg, block, looping) for arg in node.args]
                held = py.call(self._global(sum), ast.Tuple(parts, ast.Load(), **py.AT))
                return py.compare(held, ast.GtE(), least)
        if node in self._scanned:
            text, start, number = self._scanned[node]
            scanned = py.load(self._variable(start, lambda: py.call(self._global(start))))
            found = ast.Subscript(scanned, self._value(text, block, looping), ast.Load(), **py.AT)
            return py.compare(py.const(number), ast.In(), found)
        return self._predicate(node, [self._value(arg, block, looping) for arg in node.args])

    def _chain(self, op: str, args: Sequence[Expr], block: list[ast.stmt]) -> ast.expr:
        """Build a short-circuiting `and` or `or` whose parts may each need statements."""
        join = py.all_of if op == "and" else py.any_of
        steps: list[tuple[list[ast.stmt], list[ast.expr]]] = []
        for arg in args:
            before: list[ast.stmt] = []
            test = self._condition(arg, before, None)
            if before or not steps:
                steps.append((before, []))
            steps[-1][1].append(test)
        block += steps[0][0]
        if len(steps) == 1:
            return join(steps[0][1])
        name = self._temporary()
        block.append(py.assign(name, join(steps[0][1])))
        still_open = py.load(name) if op == "and" else py.negated(py.load(name))
        for before, tests in steps[1:]:
            block.append(py.when(still_open, [*before, py.assign(name, join(tests))]))
        return py.load(name)

    def _predicate(self, node: Expr, values: list[ast.expr]) -> ast.expr:
        match node.op:
            case "is_true":
                return values[0]
            case "is_null":
                return py.compare(self._maybe_none(values[0]), ast.Is(), py.const(None))
            case "in":
                return py.compare(values[0], ast.In(), values[1])
            case "eq" if not all(map(_nullable, node.args)):
                return py.compare(values[0], ast.Eq(), values[1])
            case "lt" | "le" | "gt" | "ge" if _fails_on_zero(node):
                # Null may then pass for zero, which is quicker than a guard.
                subject = py.any_of([values[0], py.const(0)])
                return py.compare(subject, _ORDERINGS[node.op], values[1])
        guards = []
        for index, arg in enumerate(node.args):
            if _nullable(arg):
                name = self._temporary()
                guards.append(py.not_none(py.walrus(name, values[index])))
                values[index] = py.load(name)
        match node.op:
            case "matches":
                test = py.call(self._global(matcher(node.value)), values[0])
            case "contains":
                test = py.compare(values[1], ast.In(), values[0])
            case "starts_with" | "ends_with":
                test = py.method(values[0], _TEXT_METHODS[node.op], values[1])
            case op if op in _ORDERINGS:
                test = py.compare(values[0], _ORDERINGS[op], values[1])
            case op:
                test = py.call(self._global(builtin(op).apply), *values)
        return py.all_of([*guards, test])

    def _value(self, node: Expr, block: list[ast.stmt], looping: str | None) -> ast.expr:
        op = node.op
        if op == "list" and node.type in ("float", "number"):
            # A caller's 1e23 equals the exact number, but a set would not find it by its hash.
            spelt = {float(x) for x in node.value if type(x) is Exact and x == float(x)}
            node = Expr(op, node.type, value=node.value | spelt) if spelt else node
        if op in ("const", "list", "table"):
            return py.const(node.value) if _is_literal(node.value) else self._global(node.value)
        if op == "now":
            return py.load("now")
        if looping is not None and looping not in node.bare:
            return self._save(self._value(node, block, None), block)
        if op == "input":
            return py.item(py.load("inputs"), node.value)
        if op == "peak":
            return self._across(node, block)
        if op in ("column", "previous"):
            query, column = (node.args[0] if node.args else node).value
            row = py.load(_ROW) if query == looping else self._only_row(query)
            cell = py.item(self._row_before(node, row, block) if node.args else row, column)
            if node.type != "any":
                return cell
            from playbook_runtime.expressions.untyped import comparable

            return py.call(self._global(comparable), cell)
        if node.is_over_rows:
            return self._over_rows(node, block)
        if op == "if":
            test = self._condition(node.args[0], block, looping)
            return py.choose(test, *[self._value(arg, block, looping) for arg in node.args[1:]])
        if op in CONDITIONS or node.is_predicate:
            test = self._condition(node, block, looping)
            return py.choose(test, py.const(True), py.const(False))
        values = [self._value(arg, block, looping) for arg in node.args]
        return py.call(self._global(function(op)), *values)

    def _across(self, node: Expr, block: list[ast.stmt]) -> ast.expr:
        from playbook_runtime.expressions.across import evaluator

        steps = [] if node in self._shared else block
        values = [self._value(arg, steps, None) for arg in node.args]
        result = py.call(self._global(evaluator(node.op, node.value)), *values)
        if node not in self._shared:
            return result
        name = self._variable(node, lambda: py.const(_UNSET))
        unset = py.compare(py.load(name), ast.Is(), py.const(_UNSET))
        block.append(py.when(unset, [*steps, py.assign(name, result)]))
        return py.load(name)

    def _row_before(self, node: Expr, row: ast.expr, block: list[ast.stmt]) -> ast.expr:
        from playbook_runtime.expressions.across import filter_of, rows_before

        rows, time = self._rows(node.value), py.const(node.args[1].value[1])
        find = partial(py.call, self._global(rows_before), rows, time)
        if len(node.args) == 2:
            before = self._variable(node.args[1], find)
        else:  # a filter needs statements, which cannot go in the prologue
            before, steps = (
                self._variable(node.args[1:], lambda: py.const(_UNSET)),
                list[ast.stmt](),
            )
            steps.append(py.assign(before, find(self._value(filter_of(node), steps, None))))
            block.append(py.when(py.compare(py.load(before), ast.Is(), py.const(_UNSET)), steps))
        return py.method(
            py.load(before), "get", py.call(self._global(id), row), self._global(_NO_ROW)
        )

    def _over_rows(self, node: Expr, block: list[ast.stmt]) -> ast.expr:
        if node not in self._shared:
            name = self._temporary()
            block += self._pass_over_rows(node, name)
        else:
            name = self._variable(node, lambda: py.const(_UNSET))
            unset = py.compare(py.load(name), ast.Is(), py.const(_UNSET))
            block.append(py.when(unset, self._pass_over_rows(node, name)))
        return py.load(name)

    def _pass_over_rows(self, node: Expr, name: str) -> list[ast.stmt]:
        """Return statements that leave the result of a quantifier or aggregate in `name`."""
        query, rows = node.value, self._rows(node.value)
        block: list[ast.stmt] = []
        if node.op == "events":
            where, *parts = node.args
            test = self._condition(where, block, query)
            event = ast.Tuple([self._value(x, block, query) for x in parts], ast.Load(), **py.AT)
            return [*block, *_gather(name, rows, test, event)]
        if node.op in ENDS:
            from playbook_runtime.expressions.across import end_value, events_of

            events = self._pass_over_rows(events_of(node), name)
            value = py.call(self._global(end_value), py.const(node.op), py.load(name))
            return [*events, py.assign(name, value)]
        if node.is_aggregate:
            item, where, *constants = node.args
            if node.op == "count" and item == where == TRUE:
                return [py.assign(name, py.call(self._global(len), rows))]
            tests = [self._condition(where, block, query)]
            value = self._value(item, block, query)
            if _nullable(item):
                held = self._temporary()
                tests.append(py.not_none(py.walrus(held, value)))
                value = py.load(held)
            block += _gather(name, rows, py.all_of(tests), value)
            total = set if node.op == "values" else function(node.op)
            result = py.call(
                self._global(total),
                py.load(name),
                *[self._global(each.value) for each in constants],
            )
            return [*block, py.assign(name, result)]
        test = self._condition(node.args[0], block, query)
        if node.op == "all":
            test, found = py.negated(test), False
            otherwise = py.choose(rows, py.const(True), py.const(False))
        else:
            found, otherwise = True, self._value(_if_empty(node), block, None)
        stop = [py.assign(name, py.const(found)), ast.Break(**py.AT)]
        return [*block, py.loop(_ROW, rows, py.when(test, stop), py.assign(name, otherwise))]

    def _maybe_none(self, value: ast.expr) -> ast.expr:
        # Python warns about `is` beside a literal.
        return py.walrus(self._temporary(), value) if isinstance(value, ast.Constant) else value

    def _rows(self, query: str) -> ast.expr:
        def fetch() -> ast.expr:
            rows = py.method(py.load("rows"), "get", py.const(query), py.const(()))
            # `previous` knows a row by its `id`, and a caller may pass one object twice.
            return py.call(self._global(_copies), rows) if query in self._ordered else rows

        return py.load(self._variable(("rows", query), fetch))

    def _only_row(self, query: str) -> ast.expr:
        rows = self._rows(query)

        def first() -> ast.expr:
            return py.choose(rows, py.item(rows, 0), self._global(_NO_ROW))

        return py.load(self._variable(("row", query), first))

    def _variable(self, key: object, initial: Callable[[], ast.expr]) -> str:
        if key not in self._variables:
            self._variables[key] = f"v{len(self._variables)}"
            self.prologue.append(py.assign(self._variables[key], initial()))
        return self._variables[key]

    def _global(self, value: object) -> ast.expr:
        name = f"g{id(value)}"
        self.names[name] = value
        return py.load(name)

    def _temporary(self) -> str:
        self.temporaries += 1
        return f"t{self.temporaries}"

    def _save(self, value: ast.expr, block: list[ast.stmt]) -> ast.expr:
        if isinstance(value, ast.Name):
            return value
        name = self._temporary()
        block.append(py.assign(name, value))
        return py.load(name)


def tests_much_text(nodes: Iterable[Expr]) -> bool:
    """Say whether `scans` might find something to share, which saves loading it if not."""
    words = [node.op.rpartition("_")[2] for node in nodes]
    cheap, costly = words.count("contains") + words.count("with"), words.count("matches")
    return cheap > 8 or costly + words.count("word") + cheap * ("fold" in words) > 1


def _copies(rows: Sequence[Row]) -> list[Row]:
    return [dict(row) for row in rows]


def _gather(name: str, rows: ast.expr, test: ast.expr, value: ast.expr) -> list[ast.stmt]:
    """Return statements that leave in `name` the `value` of each row that passes `test`."""
    keep = ast.Expr(py.method(py.load(name), "append", value), **py.AT)
    empty = py.assign(name, ast.List([], ast.Load(), **py.AT))
    return [empty, py.loop(_ROW, rows, py.when(test, [keep]))]


def _is_literal(value: object) -> bool:
    """Say whether Python's compiler takes a value as a constant. It copies a set, so no big one."""
    if isinstance(value, frozenset):
        return len(value) <= 64 and all(map(_is_literal, value))
    return value is None or type(value) in (str, bool, int, float)


def _nullable(node: Expr) -> bool:
    if node.op == "const" or node.op in _NEVER_NULL:
        return node.op == "const" and node.value is None
    return node.op in ENDS or not (node.is_aggregate and builtin(node.op).gives == "a count")


def _fails_on_zero(comparison: Expr) -> bool:
    limit = comparison.args[1]
    if limit.op != "const" or limit.type not in NUMERIC:
        return False
    return not getattr(operator, comparison.op)(0, limit.value)


def _is_costly(test: Expr) -> tuple[bool, bool]:
    """Order a row's tests: equality first, as it is quick and seldom holds; patterns last."""
    op = test.args[0].op if test.op == "test" else test.op
    return op == "matches", op not in ("eq", "in")


def _cheapest_first(args: Sequence[Expr]) -> list[Expr]:
    """Put what needs no pass over rows first. Evaluation is total, so the order is free."""
    return sorted(args, key=lambda arg: arg.reads != arg.bare)


def _if_empty(node: Expr) -> Expr:
    """What makes a `pick` hold with no row. Where that holds, so does the pick on any row."""
    return without_row(node.args[0], node.value) if node.op == "pick" else FALSE
