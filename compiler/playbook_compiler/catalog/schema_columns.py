"""Reads a table's columns and constraints, and applies ALTER's changes to them."""

import re
from collections.abc import Callable
from itertools import pairwise

from playbook_compiler.catalog.schema import Check, Column, Name, Table
from playbook_compiler.catalog.schema_values import names_in_check
from playbook_compiler.catalog.script import DdlError, Words, items_of, unquoted, words_of

FindType = Callable[[Name], Table | None]

_AFTER_A_TYPE = """
    not null default primary unique check references constraint collate generated as comment
    auto_increment autoincrement identity on charset codec ttl materialized alias ephemeral encode
    options storage compression invisible with masking tag first after using settings key
"""
_TYPE_ENDS = frozenset(_AFTER_A_TYPE.split())
# These words start something other than a column. Most of them can also be a column's name.
_NOT_A_COLUMN = re.compile(
    r"(?is)(?:constraint|unique|(?:primary|foreign) key|(?:fulltext|spatial|vector) (?:key|index)"
    r"|period for|exclude using|index \S+ .+ type|projection \S+(?= \( ?select))(?: |$)"
    r"|(?:check|exclude|fulltext|spatial) \("
    r"|(?:key|index|fulltext|spatial) (?!(?:nullable|lowcardinality|array|map|tuple|geometry"
    r"|struct|nested|simpleaggregatefunction) )"
    r"(?:\S+ |`[^`]*` )?(?:using \w+ )?\(\s*(?![\d'\s]|max\))"
)
_DOTTED = re.compile(r'(?:(?:\w+|"[^"]+")(?: \. |$))+')
_ENUM = re.compile(
    r"(?is)(?:(?:nullable|lowcardinality) ?\(\s*)*enum(?:8|16)? ?"
    r"""(\((?:'[^']*'|"[^"]*"|[^()'"])*\))[\s)]*"""
)
_OTHER_PARTS = (
    "index", "key", "primary", "foreign", "unique", "partition", "projection", "system", "period",
    "default", "row access", "search optimization", "clustering", "ttl", "order by", "sample by",
    "setting", "query", "comment", "statistics", "detached", "part", "sql security", "refresh",
)  # fmt: skip


def add_item(table: Table, item: list[str], find_type: FindType) -> None:
    """Add a column or a constraint, from CREATE's list or ALTER's ADD. Raises DdlError."""
    if _NOT_A_COLUMN.match(" ".join(item)):
        add_checks(table, item)
        key = re.search(r"(?is)\bprimary key \((.*?)\)", " ".join(item))
        if key:
            for name in re.findall(r"\w+", key[1].lower()):
                _set_not_null(table, name, True)
        return
    words = Words(item)
    name = ".".join(words.name())
    column = read_column(words, find_type)
    if column.spelling or name not in table.columns:  # a partition may only add to a column
        table.columns[name] = column
    add_checks(table, words.rest)


def read_column(words: Words, find_type: FindType) -> Column:
    """Take a type from the words, and leave the constraints after it."""
    small = [word.lower() for word in words.rest] + ["", ""]
    end = 0
    while small[end] and not _ends_type(small[end], small[end + 1]):
        end += 1
    kind, words.rest = words.rest[:end], words.rest[end:]
    spelling = " ".join(kind)
    domain = find_type(Words(kind).name()) if _DOTTED.fullmatch(spelling) else None
    listed = _ENUM.fullmatch(spelling)
    values = enum_values(listed[1]) if listed else ()
    after = [word for word in small[end:] if word in ("invisible", "materialized", "alias")]
    not_null = bool({("not", "null"), ("primary", "key")} & {*pairwise(small[end:])})
    return Column(spelling, values, domain, hidden=bool(after), not_null=not_null)


def enum_values(group: str) -> tuple[str, ...]:
    """Read `('a', 'b')`, or ClickHouse's `('a' = 1, 'b' = 2)`."""
    firsts = [item[0] for item in items_of(words_of(group[1:-1]))]
    return tuple(map(unquoted, firsts)) if all(each[0] in "'\"" for each in firsts) else ()


def add_checks(table: Table, words: list[str]) -> None:
    """Note the lists of values in the CHECKs among these words."""
    small = [word.lower() for word in words]
    for at in (at for at, word in enumerate(small) if word in ("check", "constraint")):
        named = at > 1 and small[at - 2] == "constraint"
        if small[at] == "constraint" and words[at + 1 :]:
            # So that dropping it is known to leave the checks with no name alone.
            table.checks.append(Check(unquoted(small[at + 1])))
        elif rest := words[at + 1 :]:
            # ClickHouse needs no brackets around the condition.
            condition = rest[0] if rest[0][0] == "(" else " ".join(rest)
            holds = not re.search("not valid|not enforced|no inherit", " ".join(small[at + 2 :]))
            name = unquoted(small[at - 1]) if named else ""
            table.checks += [Check(name, n, condition, n, holds) for n in names_in_check(condition)]


def alter(table: Table, action: list[str], find_type: FindType) -> bool:
    """Apply one action of an ALTER, and say whether it was about columns. Raises DdlError."""
    words = Words(action)
    verb = words.peek()
    words.rest = words.rest[1:]
    if verb not in ("add", "drop", "rename", "alter", "modify", "change", "validate"):
        return False
    if verb != "add" and words.take("constraint", "check"):
        _alter_constraint(table, verb, words)
        return False
    is_column = words.take("column", "columns")
    words.take("if not exists", "if exists")
    if verb == "add":
        known = "exists" in map(str.lower, action[:5]) and unquoted(words.peek() or " ")
        if known in table.columns or (not is_column and words.take("partition", "system", "row")):
            return False
        before = len(table.columns)
        for item in words.group() or [words.rest]:
            add_item(table, item, find_type)
        return len(table.columns) > before
    if words.peek()[:1] == "(":  # Snowflake's and Oracle's list of columns
        changed = [alter(table, [verb, *item], find_type) for item in words.group() or ()]
        return any(changed)
    if not is_column and Words(words.rest).take(*_OTHER_PARTS):
        is_last = len(words.rest) == 1 or words.rest[1].lower() in ("to", "type", "cascade")
        if not (is_last and words.peek() in table.columns):
            return False
    name = ".".join(words.name())
    if name not in table.columns:
        return False
    if verb == "drop":
        del table.columns[name]
        gone = {check.condition for check in table.checks if check.column == name}
        table.checks = [check for check in table.checks if check.condition not in gone]
    elif verb in ("rename", "change"):
        words.take("to")
        name = _rename(table, name, ".".join(words.name()))
    if verb in ("alter", "modify", "change"):
        _retype(table, name, verb, words, find_type)
    return verb in ("drop", "rename", "change")


def _ends_type(word: str, following: str) -> bool:
    if word == "with":
        return following not in ("time", "local")
    if word in ("set", "drop", "remove"):  # an action of ALTER, unless it is MySQL's SET type
        return following[:1] != "("
    return word in _TYPE_ENDS or (word, following) == ("character", "set")


def _rename(table: Table, old: str, new: str) -> str:
    table.columns = {new if name == old else name: each for name, each in table.columns.items()}
    table.checks = [c._replace(column=new) if c.column == old else c for c in table.checks]
    return new


def _retype(table: Table, name: str, verb: str, words: Words, find_type: FindType) -> None:
    is_type = words.take("type", "set data type")
    if verb == "alter" and not is_type:
        is_set = words.take("set not null")
        if is_set or words.take("drop not null"):
            _set_not_null(table, name, is_set)
        return
    column = read_column(words, find_type)
    if column.spelling:
        not_null = table.columns[name].not_null if is_type else column.not_null
        table.columns[name] = column._replace(not_null=not_null)
        if not is_type:  # MySQL's new definition takes the place of the column's own CHECK
            table.checks = [check for check in table.checks if check.name or check.column != name]
        add_checks(table, words.rest)


def _set_not_null(table: Table, name: str, not_null: bool) -> None:
    if name in table.columns:
        table.columns[name] = table.columns[name]._replace(not_null=not_null)


def _alter_constraint(table: Table, verb: str, words: Words) -> None:
    words.take("if exists")
    name = words.name()[-1]
    if not any(check.name == name for check in table.checks):
        # The engine chose this name. PostgreSQL's says which column it is for.
        if re.search(r"_[fp]?key\d*$", name) or verb == "validate":
            return
        own = re.fullmatch(rf"{re.escape(table.name[-1])}_(.+)_check\d*", name)
        unnamed = {check.column for check in table.checks if not check.name}
        lost = {own[1]} if own and own[1] in unnamed else unnamed
        table.checks = [check for check in table.checks if check.name or check.column not in lost]
    elif verb == "rename":
        if not words.take("to"):
            raise DdlError("`TO` is missing")
        new = words.name()[-1]
        table.checks = [c._replace(name=new) if c.name == name else c for c in table.checks]
    elif verb == "validate":
        table.checks = [c._replace(holds=True) if c.name == name else c for c in table.checks]
    else:
        table.checks = [check for check in table.checks if check.name != name]
