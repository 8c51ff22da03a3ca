"""A statement's tree, and the tables' columns from which each value in it comes."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope
from sqlglot.tokenizer_core import TokenType

from playbook_compiler.catalog.statement import dialects_for
from playbook_runtime.plan import Name, Origin, Slot, Sql

Leaf = Origin | exp.Expr  # a stored value, or else whatever makes a new one
_Source = tuple[str, object]  # its name in the query, and a table or a subquery's scope

_MARK = "playbookc_slot_{}_"
_MARKS = re.compile(_MARK.format(r"(\d+)"))
# Some of sqlglot's builders fail in the other ways.
_FAULTS = (
    SqlglotError, RecursionError, ValueError, TypeError, AttributeError, LookupError, AssertionError
)  # fmt: skip
# Functions whose result is, or is much like, one of these arguments.
_PASSED_ON = {
    "coalesce|ifnull|nvl|least|greatest|min|max": slice(None),
    "if|iif|iff": slice(1, None),
    "nullif|[lr]?trim|btrim|lower|upper|replace|any|any_value|first|last|lag|lead|mode|median"
    "|(first|last|nth)_value|arg_?(min|max)|(min|max)_by|assumenotnull|(min|max)if"
    "|list|array_?agg|group(uniq)?array|collect_(list|set)|(list|array)_?distinct": slice(1),
}
# A part of a stored text is stored text too, though it has no column of its own.
_TAKES_A_PART = (
    r"json_?(extract\w*|value|unquote)|get_json_object|substr|split_part|substring_index|left"
    r"|right|regexp_(extract|replace|substr)"
)
_JSON_PATH = re.compile(r"(\s*(->>?|#>>?)\s*('[^']*'|\d+))+")
_JSON_STEPS = (exp.JSONExtract, exp.JSONExtractScalar, exp.JSONBExtract, exp.JSONBExtractScalar)
_CALLS = (exp.Anonymous, exp.AnonymousAggFunc)
_WRAPPERS = (
    exp.Paren, exp.Alias, exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.Order,
    exp.Trim, exp.Subquery, exp.Any, exp.All,
)  # fmt: skip


class Reading:
    """Names in the tree are in small letters, and each slot is a column with a marked name."""

    def __init__(self, sql: Sql, pieces: list[str], tree: exp.Query, dialect: str) -> None:
        self.sql, self.tree = sql, tree
        self._text, self._dialect = "".join(pieces), dialect
        self._starts = [0, *accumulate(map(len, pieces))][::2]  # of each fragment
        self._outputs: dict[tuple[int, Name], list[Leaf]] = {}
        for identifier in tree.find_all(exp.Identifier):
            identifier.set("this", identifier.name.lower())
        for call in list(tree.find_all(exp.Min, exp.Max, exp.ArgMin, exp.ArgMax)):
            # Some dialects know these all the same.
            arguments = [*call.iter_expressions()]
            call.replace(exp.Anonymous(this=call.sql_name(), expressions=arguments))
        self._sources: dict[int, list[_Source]] = {
            id(scope.expression): [
                (name, scope.sources.get(name, node)) for name, node in scope.references
            ]
            for scope in traverse_scope(tree)
        }

    def tables(self) -> Iterator[Name]:
        """Yield the tables and views that are read."""
        for sources in self._sources.values():
            yield from self._names_of(sources)

    def columns(self) -> Iterator[Origin]:
        """Yield the columns that are read. A `*` counts if its columns reach the result."""
        for column in self.tree.find_all(exp.Column):
            if not column.is_star and not self.slot(column) and not self.aliased(column):
                yield from (each for each in self._stored(column) if isinstance(each, Origin))
        for join in self.tree.find_all(exp.Join):
            for name in join.args.get("using") or ():
                yield from (each for side in self.joined(join, name) for each in self.origins(side))
        yield from (Origin(Name("*", "*"), (each,)) for each in self._starred(self.tree, set()))

    def slot(self, node: Leaf) -> Slot | None:
        """Return the slot that a node stands for, if it is one."""
        mark = _MARKS.fullmatch(node.name) if isinstance(node, exp.Column) else None
        return self.sql.slots[int(mark[1])] if mark else None

    def leaves(self, node: Leaf, through_casts: bool = False) -> list[Leaf]:
        """Follow a value back through names, subqueries and whatever passes it on."""
        leaves: list[Leaf] = []
        waiting, seen = [node], set()
        while waiting:
            if isinstance(each := waiting.pop(), Origin):
                leaves.append(each)
            elif id(each) not in seen:
                seen.add(id(each))
                is_cast = through_casts and isinstance(each, exp.Cast)
                if (steps := [each.this] if is_cast else self._steps(each)) is None:
                    leaves.append(each)
                else:
                    waiting += reversed(steps)
        return leaves

    def origins(self, node: Leaf) -> list[Origin]:
        """Return the stored values that a node may pass on."""
        return [leaf for leaf in self.leaves(node) if isinstance(leaf, Origin)]

    def calls(self, names: str) -> Iterator[exp.Expr]:
        """Yield the calls of functions whose names fit a pattern."""
        return (each for each in self.tree.find_all(*_CALLS) if is_call(each, names))

    def aliased(self, column: exp.Column) -> exp.Alias | None:
        """Return the item of the select list that a name in a later clause may stand for."""
        select = column.find_ancestor(exp.Select)
        if select is None or column.table or clause_of(column) == "expressions":
            return None
        aliases = (item for item in select.selects if isinstance(item, exp.Alias))
        return next((item for item in aliases if item.alias == column.name), None)

    def joined(self, join: exp.Join, name: exp.Expr) -> list[Leaf]:
        """Return what a name in `USING` means on each side of a join."""
        sources = self._sources.get(id(join.find_ancestor(exp.Select)), [])
        return [leaf for source in sources for leaf in self._look_up(name, [[source]])]

    def in_sources(self, column: exp.Column) -> list[Leaf]:
        """Return what a name means in the FROM of its own SELECT, whatever aliases that gives."""
        sources = self._sources.get(id(column.find_ancestor(exp.Select)), [])
        return self._look_up(column.this, [sources])

    def name(self, *parts: exp.Expr) -> Name:
        """Return a name of one or more identifiers."""
        start, end = parts[0].meta.get("start"), parts[-1].meta.get("end")
        if start is None or end is None:
            return Name(parts[-1].name.lower(), ".".join(part.name for part in parts))
        return Name(parts[-1].name.lower(), self._text[start : end + 1])

    def span(self, column: exp.Column) -> tuple[int, ...]:
        """Return the fragment that holds a column, and its start and end there."""
        start, end = column.parts[0].meta.get("start"), column.parts[-1].meta.get("end")
        if start is None or end is None:
            return ()
        fragment = sum(each <= start for each in self._starts) - 1
        return fragment, start - self._starts[fragment], end + 1 - self._starts[fragment]

    def written(self, node: exp.Expr) -> str:
        """Return a node as SQL, for a message."""
        return _MARKS.sub(lambda mark: f":{self.sql.slots[int(mark[1])].name}", self._spelt(node))

    def cut(self, node: exp.Expr, cell: exp.Expr | None = None) -> Sql:
        """Return a call or a value as SQL. The argument `cell` becomes a slot with no name."""
        slots, copy = (*self.sql.slots, Slot("parameter", "", "any")), node.copy()
        if cell is not None:
            copy.expressions[cell.index or 0].replace(exp.column(_MARK.format(len(slots) - 1)))
        pieces = _MARKS.split(self._spelt(copy))
        return Sql(tuple(pieces[::2]), tuple(slots[int(index)] for index in pieces[1::2]))

    def _spelt(self, node: exp.Expr) -> str:
        copy = node.copy()
        for column in list(copy.find_all(exp.Column)):
            if not _MARKS.fullmatch(column.name) and not column.is_star:
                column.set("this", exp.var(self.name(column.this).written))
                for part in ("table", "db", "catalog"):
                    column.set(part, None)
        return copy.sql(self._dialect, comments=False, normalize_functions=False)

    def _steps(self, node: exp.Expr) -> list[Leaf] | None:
        """Return the values that a node passes on, or None if it makes a new one."""
        if isinstance(node, exp.Column):
            return None if node.is_star or self.slot(node) else self._meanings(node)
        if isinstance(node, _WRAPPERS):
            return [node.this]
        if isinstance(node, exp.Distinct | exp.Select):
            return [*node.expressions[:1]]
        if isinstance(node, exp.Array):  # as in `= ANY(ARRAY[:a, :b])`
            return [*node.expressions] if node.find_ancestor(exp.Any) else None
        if isinstance(node, exp.SetOperation):
            return [node.left, node.right]
        if isinstance(node, exp.Case | exp.If):
            results = [node.args.get(key) for key in ("true", "false", "default")]
            return [*node.args.get("ifs", []), *filter(None, results)]
        for names, arguments in _PASSED_ON.items():
            if is_call(node, names):
                return [*node.expressions[arguments]]
        return self._part_of_a_column(node)

    def _part_of_a_column(self, node: exp.Expr) -> list[Leaf] | None:
        takes_a_part = isinstance(node, exp.Substring) or is_call(node, _TAKES_A_PART)
        if not takes_a_part and not isinstance(node, _JSON_STEPS):
            return None
        columns = list(node.find_all(exp.Column))
        if len(columns) != 1 or self.slot(columns[0]) or node.find(exp.Query):
            return None
        own = self.name(columns[0].this)
        written = self._spelt(node)
        if path := _JSON_PATH.match(self._text, columns[0].this.meta.get("end", -1) + 1):
            # sqlglot spells arrows as functions, which not every engine has.
            if takes_a_part:
                return None
            written = own.written + path[0]
        return [
            Origin(Name(written, written), origin.tables)
            for origin in self._stored(columns[0])
            if isinstance(origin, Origin) and origin.column == own
        ]

    def _meanings(self, column: exp.Column) -> list[Leaf]:
        owner = column.find_ancestor(exp.Select, exp.SetOperation)
        order = column.find_ancestor(exp.Order, exp.Select)
        if isinstance(order, exp.Order) and isinstance(order.parent, exp.Subquery):
            return self._output(order.parent, column.this, [])
        if isinstance(owner, exp.SetOperation):  # its ORDER BY
            return self._output(owner, column.this, [])
        alias: exp.Expr | None = self.aliased(column)
        if alias and isinstance(column.parent, exp.Ordered) and clause_of(column) == "order":
            return [alias]
        if alias is None and owner and not column.table and clause_of(column) == "expressions":
            # Some engines let an item use the name of an earlier one.
            earlier = owner.selects[: item_of(column).index]
            alias = next((each for each in earlier if each.alias == column.name), None)
        return [*self._stored(column), *filter(None, [alias])]

    def _stored(self, column: exp.Column) -> list[Leaf]:
        """Look a name up in the sources of its SELECT, and then in those of the ones around it."""
        levels, node = [], column.parent
        while node is not None and not isinstance(node, exp.CTE):
            levels.append(self._sources.get(id(node), []))
            node = node.parent
        if not column.table:
            return self._look_up(column.this, levels)
        for source in (source for level in levels for source in level):
            if source[0] == column.table:
                return self._look_up(column.this, [[source]])
        # It is a field of a structure, such as `payment.amount`.
        tables = self._names_of([source for level in levels for source in level])
        return [Origin(self.name(*column.parts)._replace(plain=column.table), tables)]

    def _look_up(self, name: exp.Expr, levels: list[list[_Source]]) -> list[Leaf]:
        found: list[Leaf] = []
        tables: list[Name] = []
        for sources in levels:
            for _, source in sources:
                if isinstance(source, Scope):
                    # A recursive query's scope lacks the names that its WITH gives.
                    owner = source.expression.find_ancestor(exp.CTE, exp.Subquery)
                    renamed = source.outer_columns or (owner.alias_column_names if owner else [])
                    found += self._output(source.expression, name, renamed)
                elif isinstance(source, exp.Table) and name.name in source.alias_column_names:
                    position = Name("*", str(source.alias_column_names.index(name.name)))
                    return [Origin(position, self._names_of([("", source)]))]
            if any(isinstance(each, exp.Expr) for each in found):
                break  # a subquery gives that name, so these tables cannot have it too
            tables += self._names_of(sources)
        return [*found, Origin(self.name(name), tuple(tables))] if tables else found

    def _output(self, query: exp.Expr, name: exp.Expr, renamed: list[str]) -> list[Leaf]:
        """Return what a subquery gives under a name. `renamed` has new names for its columns."""
        key = id(query), self.name(name)
        if key not in self._outputs:  # a chain of subqueries may reach one in very many ways
            self._outputs[key] = []
            found = self._find_output(branches_of(query), name, renamed)
            self._outputs[key] = [
                *{x if isinstance(x, Origin) else id(x): x for x in found}.values()
            ]
        return self._outputs[key]

    def _find_output(
        self, branches: list[exp.Select], name: exp.Expr, renamed: list[str]
    ) -> Iterator[Leaf]:
        names = renamed or [item.alias_or_name for each in branches[:1] for item in each.selects]
        for branch in branches:
            stars = [
                star for item in branch.selects if item.is_star for star in item.find_all(exp.Star)
            ]
            # These are the items of `* REPLACE (...)` and `* RENAME (...)`.
            given = (item for star in stars for item in star.iter_expressions())
            if name.name in names:
                yield from self.item(branch, names.index(name.name))
            elif item := next((each for each in given if each.alias == name.name), None):
                yield item
            else:
                for sources in self._behind_stars(branch):
                    yield from self._look_up(name, [sources])

    def item(self, select: exp.Select, position: int) -> list[Leaf]:
        """Return an item of a select list, by its position from 0."""
        items = select.selects[: position + 1]
        if not any(item.is_star for item in items):
            return [*items[position:]]
        if len(select.selects) > 1 or len(sources := self._behind_stars(select)[0]) != 1:
            return []
        source = sources[0][1]
        if isinstance(source, Scope):
            return [x for each in branches_of(source.expression) for x in self.item(each, position)]
        # Only the database knows which column that is.
        return [Origin(Name("*", str(position)), self._names_of(sources))]

    def _behind_stars(self, select: exp.Select) -> list[list[_Source]]:
        sources = self._sources.get(id(select), [])
        # In a recursive query, its own name leads back here.
        others = [
            (name, source)
            for name, source in sources
            if not (
                isinstance(source, Scope)
                and any(x is select for x in branches_of(source.expression))
            )
        ]
        return [
            [source for source in others if star.text("table") in ("", source[0])]
            for star in select.selects
            if star.is_star
        ]

    def _starred(self, query: exp.Expr, seen: set[int]) -> Iterator[Name]:
        for branch in branches_of(query):
            if id(branch) in seen:
                continue
            for sources in self._behind_stars(branch):
                seen.add(id(branch))
                yield from self._names_of(sources)
                for _, source in sources:
                    if isinstance(source, Scope):
                        yield from self._starred(source.expression, seen)

    def _names_of(self, sources: list[_Source]) -> tuple[Name, ...]:
        return tuple(
            self.name(*source.parts)
            for _, source in sources
            if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier)
        )


def read(sql: Sql) -> Reading | None:
    """Parse a statement in its dialect, or in the first that can. None means that none can."""
    pieces = [sql.fragments[0]]
    for index, fragment in enumerate(sql.fragments[1:]):
        pieces += [f" {_MARK.format(index)} ", fragment]
    text = "".join(pieces)
    for name in dialects_for(text, sql.dialect):
        dialect = Dialect.get_or_raise(name)
        try:
            tokens = dialect.tokenize(text)
            for token in tokens:
                # So a call keeps its own name and arguments, whichever dialect happens to read it.
                if token.token_type is TokenType.R_PAREN:
                    token.comments = [exp.SQLGLOT_ANONYMOUS]
            for token, after in pairwise(tokens):
                # Inside a call, sqlglot would take `doc -> 'key'` for a lambda.
                if (token.token_type, after.token_type) == (TokenType.ARROW, TokenType.STRING):
                    token.token_type = TokenType.DARROW
            tree = dialect.parser().parse(tokens, text)[0]
            if isinstance(tree, exp.Query):
                return Reading(sql, pieces, tree, name)
        except _FAULTS:
            continue
    return None


def is_call(node: Leaf, names: str) -> bool:
    """Say whether a node calls a function whose name fits a pattern."""
    return isinstance(node, _CALLS) and re.fullmatch(names, node.name.lower()) is not None


def branches_of(query: exp.Expr) -> list[exp.Select]:
    """Return a SELECT, or those that a UNION or the like joins."""
    branches, waiting = [], [query]
    while waiting:
        if isinstance(node := waiting.pop(), exp.SetOperation):
            waiting += [node.right, node.left]
        elif isinstance(node, exp.Subquery | exp.Lateral):
            waiting.append(node.this)
        elif isinstance(node, exp.Select):
            branches.append(node)
    return branches


def item_of(node: exp.Expr) -> exp.Expr:
    """Return the clause, or the item of the select list, that holds a node."""
    while node.parent is not None and not isinstance(node.parent, exp.Select):
        node = node.parent
    return node


def clause_of(node: exp.Expr) -> str | None:
    """Return sqlglot's name for the part of the nearest SELECT that holds a node."""
    return item_of(node).arg_key
