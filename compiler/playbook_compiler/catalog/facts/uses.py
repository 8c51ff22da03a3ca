"""Finds the columns that a statement puts in order or compares, on any engine."""

from collections.abc import Iterator
from functools import lru_cache

from sqlglot import exp

from playbook_compiler.catalog.facts.reading import Leaf, Reading, branches_of, is_call
from playbook_runtime.plan import Origin, Use, UseKind
from playbook_runtime.values import NUMERIC

TIME_FUNCTIONS = "date|time|datetime|julianday|unixepoch|strftime"
ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.IntDiv, exp.Neg)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)
_INEQUALITIES = (exp.LT, exp.LTE, exp.GT, exp.GTE)
_CONSTANT_PARTS = (exp.Literal, exp.Paren, exp.Cast, exp.DataType, exp.DPipe, *ARITHMETIC)

Comparison = tuple[UseKind, exp.Expr, exp.Expr]


def comparisons(reading: Reading) -> Iterator[Comparison]:
    """Yield each comparison, from both its sides."""
    for node in reading.tree.walk():
        for kind, left, right in _compared(node):
            pairs = [(left, right)]
            if isinstance(left, exp.Tuple) and isinstance(right, exp.Tuple):
                pairs = list(zip(left.expressions, right.expressions, strict=False))
            for one, other in pairs:
                yield kind, one, other
                yield kind, other, one


def uses(reading: Reading) -> Iterator[Use]:
    """Yield each use of a stored value whose outcome depends on how that value is held."""
    for kind, side, other in comparisons(reading):
        if found := uses_of(reading, kind, side):
            yield from _against(reading, found, side, other)
    for join in reading.tree.find_all(exp.Join):
        for name in join.args.get("using") or ():
            leaves = reading.joined(join, name)
            sides = [origin for leaf in leaves for origin in reading.origins(leaf)]
            texts = tuple(text for leaf in leaves for text in _text_parameters(reading, leaf))
            for origin in sides:
                partners = tuple(each for each in sides if each != origin)
                yield Use("equal", origin, partners=partners, parameters=texts)
    for call in reading.calls(r"min|max|least|greatest"):
        for argument in call.expressions:
            yield from uses_of(reading, "order", argument)
    for names, position in (
        (r"median|quantile\w*|(min|max)if", 0),
        ("(list|array)_?(min|max|median|(reverse_?)?sort)|sort_array", 0),
        ("arg_?m(in|ax)|m(in|ax)_by", 1),
    ):
        for call in reading.calls(names):
            for argument in call.expressions[position : position + 1]:
                yield from uses_of(reading, "order", argument)
    for order in reading.tree.find_all(exp.Order):
        for position, key in enumerate(_keys(reading, order)):
            for value in key:
                yield from uses_of(reading, "tie" if position else "order", value)


def uses_of(reading: Reading, kind: UseKind, node: Leaf) -> list[Use]:
    """Return a use for each stored value that a node passes on."""
    ruled_out, mixed = _exceptions(reading)
    origins = (origin for origin in reading.origins(node) if origin not in mixed)
    return [Use(kind, origin, tuple(ruled_out.get(origin, ()))) for origin in origins]


def numeric_parameters(reading: Reading) -> Iterator[str]:
    """Yield each text parameter that should equal a number which the statement works out."""
    for kind, side, other in comparisons(reading):
        if kind == "equal" and any(is_number(reading, leaf) for leaf in reading.leaves(other)):
            yield from _text_parameters(reading, side)


def extremes(reading: Reading) -> Iterator[str]:
    """Yield the result's columns that come straight from `min` or `max`."""
    for select in branches_of(reading.tree)[:1]:
        yield from (item.alias for item in select.selects if is_call(item.unalias(), "min|max"))


def is_number(reading: Reading, leaf: Leaf) -> bool:
    """Say whether the SQL alone shows that a value is a number."""
    if isinstance(leaf, Origin):
        return False
    if slot := reading.slot(leaf):
        return slot.type in NUMERIC
    if isinstance(leaf, exp.Cast):
        return leaf.to.is_type(*exp.DataType.NUMERIC_TYPES)
    if isinstance(leaf, ARITHMETIC):  # unless it moves a time, as `:today - 1` does
        slots = filter(None, map(reading.slot, leaf.find_all(exp.Column)))
        has_a_time = any(slot.type in ("date", "datetime", "duration") for slot in slots)
        return not has_a_time and not leaf.find(exp.Interval, exp.Cast, exp.Anonymous)
    return leaf.is_number or is_call(leaf, "count|sum|total|avg|abs|round|length")


def is_constant(reading: Reading, node: exp.Expr, but_for: exp.Expr | None = None) -> bool:
    """Say whether a value is made of literals and slots, by means that SQLite has."""
    return all(
        each is but_for
        or reading.slot(each)
        or isinstance(each, _CONSTANT_PARTS)
        or is_call(each, f"coalesce|{TIME_FUNCTIONS}")
        for each in node.walk(prune=lambda each: each is but_for or isinstance(each, exp.Column))
    )


def _compared(node: exp.Expr) -> Iterator[Comparison]:
    if isinstance(node, _EQUALITIES):
        yield "equal", node.left, node.right
    elif isinstance(node, _INEQUALITIES):
        yield "order", node.left, node.right
    elif isinstance(node, exp.Between):
        yield from (("order", node.this, node.args[end]) for end in ("low", "high"))
    elif isinstance(node, exp.In):
        # Of a long list of literals, one text and one number speak for the rest.
        literals = {
            item.is_string: item for item in node.expressions if isinstance(item, exp.Literal)
        }
        others = [item for item in node.expressions if not isinstance(item, exp.Literal)]
        for item in filter(None, [*literals.values(), *others, node.args.get("query")]):
            yield "equal", node.this, item
    elif isinstance(node, exp.Case) and node.this:
        yield from (("equal", node.this, branch.this) for branch in node.args["ifs"])
    elif isinstance(node, exp.Column) and (
        isinstance(node.parent, exp.Where | exp.Connector | exp.Not)
        or (isinstance(node.parent, exp.If) and node.arg_key == "this" and not _is_simple(node))
    ):
        yield "equal", node, exp.true()


def _is_simple(test: exp.Expr) -> bool:
    """Say whether this is the `b` of `CASE a WHEN b`."""
    case = test.parent and test.parent.parent
    return isinstance(case, exp.Case) and case.this is not None


def _against(reading: Reading, found: list[Use], side: exp.Expr, other: exp.Expr) -> Iterator[Use]:
    leaves = reading.leaves(other)
    is_numeric = isinstance(other, exp.Boolean) or all(is_number(reading, x) for x in leaves)
    columns = [each for each in side.find_all(exp.Column) if not reading.slot(each)]
    for use in found:
        own = next((each for each in columns if use.origin in reading.origins(each)), None)
        use = use._replace(
            partners=tuple(leaf for leaf in leaves if isinstance(leaf, Origin)),
            number=reading.written(other) if leaves and is_numeric else None,
            text=other.name if other.is_string else None,
            parameters=tuple(_text_parameters(reading, other)),
        )
        is_no_time = other.is_number or (other.is_string and not other.name[:1].isdigit())
        if own and not is_no_time and is_constant(reading, other):
            use = use._replace(value=reading.cut(other), span=reading.span(own))
        if use.kind != "equal" or use.partners or use.parameters or use.number or use.value:
            yield use


def _text_parameters(reading: Reading, node: Leaf) -> Iterator[str]:
    for leaf in reading.leaves(node, through_casts=True):
        if (slot := reading.slot(leaf)) and (slot.source, slot.type) == ("parameter", "string"):
            yield slot.name


def _keys(reading: Reading, order: exp.Order) -> Iterator[list[Leaf]]:
    """Yield what each key of an ORDER BY may be."""
    owner = order.parent
    # Rules cannot see the order of a query's rows, unless it decides which of them are kept.
    if owner is reading.tree and not _picks_rows(reading.tree):
        return
    branches = branches_of(owner) if isinstance(owner, exp.Query) else []
    for ordered in order.expressions:
        key = ordered.this if isinstance(ordered, exp.Ordered) else ordered
        if branches and isinstance(key, exp.Literal) and key.is_int:
            yield [item for each in branches for item in reading.item(each, int(key.name) - 1)]
        elif branches and key.name.lower() == "all" and not key.is_string:
            for position in range(len(branches[0].selects)):
                yield [item for each in branches for item in reading.item(each, position)]
        else:
            yield [key]


def _picks_rows(query: exp.Expr) -> bool:
    distinct = query.args.get("distinct")
    is_distinct_on = isinstance(distinct, exp.Distinct) and distinct.args.get("on")
    return bool(query.args.get("limit") or query.args.get("offset") or is_distinct_on)


@lru_cache(maxsize=1)
def _exceptions(reading: Reading) -> tuple[dict[Origin, list[str]], set[Origin]]:
    """Return the texts that each column is kept from, as by `<> ''`, and the mixed columns.

    Whoever asks for a cell's type with `typeof` knows that its column is mixed.
    """
    tests = [(each.left, [each.right]) for each in reading.tree.find_all(exp.NEQ)]
    for call in reading.calls("nullif"):
        tests += [(subject, call.expressions[1:]) for subject in call.expressions[:1]]
    for each in reading.tree.find_all(exp.In):
        if isinstance(each.parent, exp.Not):
            tests.append((each.this, each.expressions))
    ruled_out: dict[Origin, list[str]] = {}
    for subject, texts in tests:
        for origin in reading.origins(subject):
            ruled_out.setdefault(origin, []).extend(text.name for text in texts if text.is_string)
    asked = (argument for call in reading.calls("typeof") for argument in call.expressions)
    return ruled_out, {origin for argument in asked for origin in reading.origins(argument)}
