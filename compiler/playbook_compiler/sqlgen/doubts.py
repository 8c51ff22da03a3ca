"""Finds the cases on which SQL's answer to a test may not be a run's, so that a run decides them.

A run's arithmetic is exact, and SQL's doubles are rounded. So a comparison is in doubt when its
sides are closer than rounding could have moved them. A run's patterns know Unicode, and SQL's are
given the ASCII meaning. So a pattern is in doubt on a text where the two could differ.
And only a run works out whether an unreadable value, a tie or a missing key could change a label.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache

from playbook_compiler.operands import operands
from playbook_compiler.sqlgen.across import as_extreme, has_no_place
from playbook_compiler.sqlgen.builder import Builder, Tree
from playbook_compiler.sqlgen.expressions import Expressions, Group, template_of
from playbook_compiler.sqlgen.patterns import doubtful_texts, portable
from playbook_compiler.sqlgen.ranges import SMALL, is_computed
from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.builtins.record import BY_A_RUN
from playbook_runtime.expressions.tree import ENDS, STRUCTURE, Expr
from playbook_runtime.expressions.unknowns import texts_to_read
from playbook_runtime.expressions.windows import window_of
from playbook_runtime.numbers import has_more_digits, ratio
from playbook_runtime.values import NUMERIC

_ROUNDING = 2.0**-51  # four times the relative error of one operation
_TWELVE_DIGITS = 1e-11  # the error that a built-in's record allows its SQL
_WHOLE = 2**52  # below this, sums and products of whole numbers are not rounded
# A divisor that is this small beside its own terms has lost too many digits to be trusted.
_CANCELLED = 1e-4
_ARITHMETIC = ("add", "sub", "mul", "div", "sum")
# The built-ins through which this file follows an error of rounding.
_FOLLOWED = (
    *_ARITHMETIC, "neg", "abs", "least", "greatest", "clamp", "coalesce", "score",
    "avg", "min", "max", "count", "count_distinct",
)  # fmt: skip
_COMPARISONS = ("eq", "lt", "le", "gt", "ge")
_LONGEST_LIST = 20
_ZERO = Expr("const", "integer", value=0)


class Doubts:
    """Adds to each group the conditions under which its part of the answer is unsure.

    `long` has, for each decimal column, a column that says if a double would lose its digits.
    """

    def __init__(
        self, sql: Builder, expressions: Expressions, long: dict[Expr, Expr], max_rows: int
    ) -> None:
        self._sql = sql
        self._expressions = expressions
        self._long = long
        self._max_rows = max_rows
        self._seen: set[tuple[Expr, str]] = set()
        self._may_round = cache(self._may_be_rounded)
        self._error = cache(self._relative_error)

    def find(self, node: Expr, at: Group) -> None:
        """Look at `node`, which `at` evaluates, and at all that is inside it."""
        if node.op in ENDS:
            self._find_in_end(node, at)
            return
        if node.is_over_rows:
            at = self._expressions.group_of(node)
        if (node, at.name) in self._seen or (at.reach and window_of(node)):
            return
        self._seen.add((node, at.name))
        if (doubt := self._doubt(node, at)) is not None:
            at.doubts.append(doubt)
        for arg in node.args:
            self.find(arg, at)
        if (node.op, node.value) == ("peak", "count_distinct"):
            self.find(_over_all_rows(node), at)

    def _find_in_end(self, node: Expr, at: Group) -> None:
        """Rows of the one moment may differ, and a row with no time may belong at that end."""
        if (node, at.name) in self._seen:
            return
        self._seen.add((node, at.name))
        expressions, extremes = self._expressions, [as_extreme(node, op) for op in ("min", "max")]
        at.doubts.append(self._sql("_0 <> _1", *[expressions.value(x, at) for x in extremes]))
        rows = expressions.group_of(node)
        if rows.reach is None:  # which holds only rows that have a time
            rows.doubts.append(expressions.condition(has_no_place(node), rows))
        self.find(extremes[1], at)

    def _doubt(self, node: Expr, at: Group) -> Tree | None:
        sql, op, args = self._sql, node.op, node.args
        if op == "matches":
            if sql.dialect.patterns == "the runtime's" or not (texts := doubtful_texts(node.value)):
                return None
            pattern = sql.literal(portable(texts, sql.dialect))
            return sql(sql.dialect.matches, self._expressions.value(args[0], at), pattern)
        if op not in STRUCTURE and (causes := list(self._of_builtin(node, at))):
            return sql.chain("OR", causes, "FALSE")
        if window := window_of(node):
            return sql("_0 IS NULL", self._expressions.value(window.time, at))
        if op == "events":
            return self._of_events(node, at)
        if op in ("sequence", "absence"):
            return self._expressions.has_ties(node, at)
        if not any(map(self._may_round, args)) or any(arg.type == "null" for arg in args):
            return None
        if op in _COMPARISONS:
            return self._near_tie(args[0], args[1], at)
        if op == "in" and args[1].op == "list" and len(args[1].value) <= _LONGEST_LIST:
            items = [Expr("const", args[1].type, value=item) for item in sorted(args[1].value)]
            return sql.chain("OR", [self._near_tie(args[0], item, at) for item in items], "FALSE")
        if op == "in":  # a column of values raises its own doubts
            long_list = args[1].op == "list" and self._may_round(args[1])
            return sql("TRUE") if long_list else self._rounded(args[0], at)
        if op in ("values", "count_distinct"):
            return self._rounded(args[0], at)
        if op == "div" and self._may_round(divisor := args[1]):
            trusted = self._error(divisor) < _CANCELLED / 100
            return self._close(divisor, _ZERO, _CANCELLED if trusted else 2.0, at)
        return None

    def _of_events(self, node: Expr, at: Group) -> Tree:
        """A row may lack its time or a key, and rounding could split a key in two."""
        sql, expressions, (where, time, _, *keys) = self._sql, self._expressions, node.args
        nulls = [sql("_0 IS NULL", expressions.value(each, at)) for each in (time, *keys)]
        lacking = sql("_0 AND _1", expressions.condition(where, at), sql.chain("OR", nulls, ""))
        return sql.chain("OR", [lacking, *(self._rounded(each, at) for each in keys)], "")

    def _of_builtin(self, node: Expr, at: Group) -> Iterator[Tree]:
        sql, record, value = self._sql, builtin(node.op), self._expressions.value
        template = template_of(node.op, sql.dialect)
        given = node.args[:1] if node.is_aggregate else node.args
        given = tuple(arg for arg in given if arg.op not in ("list", "table"))
        for arg, _ in texts_to_read(node):
            yield sql("_0 IS NOT NULL", value(arg, at))
        if template == BY_A_RUN:
            needed = () if record.nulls == "is passed in" else given
            yield sql.chain("AND", [sql("_0 IS NOT NULL", value(x, at)) for x in needed], "TRUE")
            return
        if node.op not in _FOLLOWED:  # it may jump, as `round` does, where an argument was rounded
            yield from (self._rounded(arg, at) for arg in given if self._may_round(arg))
        if is_computed(node):
            numbers = (self._double(arg, at) for arg in given if arg.type in NUMERIC)
            yield from (sql(f"ABS(_0) >= {SMALL}", number) for number in numbers)
        if template.startswith("playbook_"):  # the engine calls the run's own function
            return
        if record.unsure_when is not None:
            yield sql(record.unsure_when, *self._expressions.arguments(node, at))
        own = sql.dialect.quirks.unsure_texts.get(node.op) if sql.dialect.quirks else None
        texts = "|".join(filter(None, (record.unsure_text, own)))
        for arg in given:
            if texts and arg.type == "string":
                pattern = sql.literal(portable(texts, sql.dialect))
                yield sql(sql.dialect.matches, value(arg, at), pattern)

    def _near_tie(self, left: Expr, right: Expr, at: Group) -> Tree:
        tie = self._close(left, right, self._error(left) + self._error(right), at)
        for quotient, limit in ((_plain(left), right), (_plain(right), left)):
            if quotient.op == "div" and limit.op == "const" and not self._may_round(limit):
                # A share such as 1/2 often ties. If its terms are small and whole, rounding it
                # cannot bring it to another number that is as short as the limit.
                most = [_WHOLE // Fraction(*ratio(limit.value)).denominator, _WHOLE]
                small = [
                    self._small_whole(*each, at) for each in zip(quotient.args, most, strict=True)
                ]
                return self._sql("_0 AND NOT (_1 AND _2)", tie, *small)
        return tie

    def _close(self, left: Expr, right: Expr, share: float, at: Group) -> Tree:
        """Say whether a side was rounded, and they differ by under this share of their terms."""
        sql, sides = self._sql, [side for side in (left, right) if self._may_round(side)]
        margin = sql(
            "_0 * _1", sql.literal(share), self._largest([self._size(x, at) for x in sides])
        )
        rounded = sql.chain("OR", [self._rounded(side, at) for side in sides], "FALSE")
        gap = sql("ABS(_0 - _1)", self._double(left, at), self._double(right, at))
        return sql("_0 < _1 AND _2", gap, margin, rounded)

    def _may_be_rounded(self, node: Expr) -> bool:
        if node.type not in ("float", "number"):
            return False
        if node.op in ("const", "list"):
            return any(map(has_more_digits, node.value if node.op == "list" else [node.value]))
        computed = _plain(node).op in _ARITHMETIC or is_computed(node)
        return computed or node in self._long or any(map(self._may_round, operands(node)))

    def _relative_error(self, node: Expr) -> float:
        """Return a bound on a number's error, as a share of its `_size`."""
        if node.type not in ("float", "number"):
            return _ROUNDING
        if is_computed(node := _plain(node)):
            return _TWELVE_DIGITS
        errors = [self._error(each) for each in operands(node)]
        if node.op == "div" and self._may_round(node.args[1]):
            errors[1] /= _CANCELLED
        return min(sum(errors) + _ROUNDING * (self._max_rows if node.op == "sum" else 1), 2.0)

    def _rounded(self, node: Expr, at: Group) -> Tree:
        """Say whether, in this case, the double may not be the number that a run gets."""
        sql, node = self._sql, _plain(node)
        if not self._may_round(node):
            return sql("FALSE")
        if node.op == "const" or is_computed(node):
            return sql("TRUE")
        if node.op in ("column", "previous"):
            return sql("COALESCE(_0 = 1, FALSE)", self._expressions.value(self._long[node], at))
        if node.op in _ARITHMETIC:
            return sql("NOT _0", self._small_whole(node, _WHOLE, at))
        return self._in_any_operand(node, "rounded", self._rounded, at)

    def _small_whole(self, node: Expr, most: int, at: Group) -> Tree:
        parts = self._has_fraction(node, at), self._size(node, at)
        return self._sql(f"NOT _0 AND _1 < {most}", *parts)

    def _has_fraction(self, node: Expr, at: Group) -> Tree:
        """Say whether any number that went into this one was not whole."""
        sql, node = self._sql, _plain(node)
        if node.type not in ("float", "number"):
            return sql("FALSE")
        if node.op in ("const", "div") or is_computed(node):
            whole = node.op == "const" and Fraction(*ratio(node.value)).denominator == 1
            return sql("FALSE" if whole else "TRUE")
        if node.op in ("column", "input", "previous"):
            fraction = "COALESCE(_0 <> CAST(_0 AS BIGINT), FALSE) OR _1"
            return sql(fraction, self._double(node, at), self._rounded(node, at))
        return self._in_any_operand(node, "fraction", self._has_fraction, at)

    def _in_any_operand(
        self, node: Expr, name: str, test: Callable[[Expr, Group], Tree], at: Group
    ) -> Tree:
        if not node.is_over_rows:
            return self._sql.chain("OR", [test(each, at) for each in operands(node)], "FALSE")
        found = self._over_rows(node, name, self._expressions.in_some_row, test, at)
        return self._sql("_0 = 1", found)

    def _size(self, node: Expr, at: Group) -> Tree:
        """Return what a number would come to if none of its terms cancelled. It is never null."""
        sql, node = self._sql, _plain(node)
        if is_computed(node) and node.is_aggregate:  # a median may be far smaller than its terms
            return self._over_rows(node, "size", self._greatest, self._size, at)
        if not (self._may_round(node) and node.args) or is_computed(node) or node.op == "previous":
            return sql("COALESCE(ABS(_0), 0)", self._double(node, at))
        if node.is_over_rows:
            total = self._expressions.bound if node.op == "sum" else self._greatest
            return self._over_rows(node, "size", total, self._size, at)
        if node.op == "div":
            parts = self._size(node.args[0], at), self._double(node.args[1], at)
            return sql("COALESCE(_0 / NULLIF(ABS(_1), 0), 0)", *parts)
        sizes = [self._size(each, at) for each in operands(node)]
        if node.op in _ARITHMETIC:
            return sql("_0 * _1" if node.op == "mul" else "_0 + _1", *sizes)
        return self._largest(sizes)

    def _over_rows(
        self,
        node: Expr,
        name: str,
        total: Callable[[Tree, Group], Tree],
        each: Callable[[Expr, Group], Tree],
        at: Group,
    ) -> Tree:
        """Return a total of something about the values that an aggregate takes."""
        sql, expressions = self._sql, self._expressions
        group, (item, where, *_), new = expressions.group_of(node), node.args, None
        if (node, name) not in group.columns:
            new = total(expressions.only_where(where, each(item, group), group), group)
        return sql("COALESCE(_0, 0)", expressions.read(group, (node, name), new, at))

    def _greatest(self, size: Tree, rows: Group) -> Tree:
        return self._expressions.total("MAX(_0)", size, rows)

    def _largest(self, sizes: list[Tree]) -> Tree:
        greatest = template_of("greatest", self._sql.dialect)
        return self._sql.fold(greatest, sizes or [self._sql.literal(0.0)])

    def _double(self, node: Expr, at: Group) -> Tree:
        return self._expressions.value(node, at, "float")


def _plain(node: Expr) -> Expr:
    """Return a mean as the quotient that SQL computes, and a peak as a sum that bounds it."""
    if node.op == "peak" and node.value == "sum":
        return _over_all_rows(node)
    if node.op in ENDS:
        return as_extreme(node)
    if node.op != "avg":
        return node
    total = Expr("sum", node.args[0].type, node.args, node.value)
    return Expr("div", "float", (total, Expr("count", "integer", node.args, node.value)))


def _over_all_rows(peak: Expr) -> Expr:
    where, _, item, *_ = peak.args[1].args
    return Expr(peak.value, peak.type, (item, where), peak.args[1].value)
