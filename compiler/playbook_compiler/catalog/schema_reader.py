"""Runs through `schema.sql` a statement at a time, keeping track of its tables, views and types.

sqlglot parses the queries of views, the types and the CHECKs, once a query needs them. It cannot
parse the statements around them: it knows no domains, no ALTER TYPE and few kinds of ALTER TABLE.
"""

import re
from functools import lru_cache

from playbook_compiler.catalog.columns import work_out_view
from playbook_compiler.catalog.schema import Column, Name, Names, Schema, Table
from playbook_compiler.catalog.schema_columns import (
    add_checks,
    add_item,
    alter,
    enum_values,
    read_column,
)
from playbook_compiler.catalog.script import (
    Command,
    DdlError,
    Words,
    commands_in,
    items_of,
    unquoted,
    words_of,
)
from playbook_runtime.errors import closest, shorten

_HEAD = re.compile(
    r"(?is)(?P<verb>create|alter|drop|rename)\s+(?P<how>(?:(?:or|replace|alter|global|local|temp"
    r"|temporary|unlogged|foreign|external|virtual|transient|volatile|dynamic|hybrid|iceberg|secure"
    r"|recursive|materialized|live|force|ignore|online|sql\s+security\s+\w+"
    r"|(?:algorithm|definer)\s*=\s*\S+)\s+)*)(?P<kind>table|view|type|domain|schema|dictionary)\b"
)
_PATH = re.compile(
    r"(?is)use\s+(?!role\b|warehouse\b|secondary\b|database\b|catalog\b)(?:schema\s+)?(.+)"
    r"|(?:alter\s+(?:database|role|user)\s.*?)?set\s+(?:session\s+|local\s+)?"
    r"(?:search_path\s*(?:=|to\b)|schema\s*=?)(.+)"
)
# Most of a dump's ALTERs are of these kinds, which change nothing that is kept here.
_IDLE = re.compile(
    r"(?is)alter\s+table\s+(?:only\s+)?\S+\s+(?:owner\s+to|alter\s+column\s+\S+\s+set\s+default"
    r"|(?:en|dis)able\s+keys|add\s+constraint\s+\S+\s+(?:primary|foreign|unique))"
    r"(?:[^,(]++|\([^()]*\))*+"
)
_VERB = re.compile(
    r"(?i)(add|drop|rename|alter|modify|change|validate|set|reset|owner|enable|disable|algorithm"
    r"|lock|engine|auto_increment|comment|convert|default|character|charset|collate|force|no|order"
    r"|row_format|replica|cluster|materialize|clear)$"
)
_IN_BLOCK = re.compile(r"""(?i)\balter\s+(table|type|domain)\s[^;]*""")


@lru_cache(maxsize=16)
def parse_schema(text: str, dialect: str | None) -> Schema:
    """Read a script or a dump. What cannot be read is listed in the result's `faults`."""
    reader = _Reader(Schema(dialect))
    for command in commands_in(text, dialect):
        reader.read(command)
    return reader.schema


class _Reader:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._types = Names()
        self._path: tuple[Name, ...] = ()
        self._subject: Table | None = None  # of the statement in hand

    def read(self, command: Command) -> None:
        self._subject = None
        head = _HEAD.match(command.text)
        try:
            if head is None:
                self._read_other(command)
            elif not _IDLE.fullmatch(command.text):
                self._define(command, head)
        except (DdlError, RecursionError) as error:
            reason = str(error) if isinstance(error, DdlError) else "it is nested too deeply"
            self._lose(command, reason)

    def _lose(self, command: Command, reason: str) -> None:
        table = self._subject
        if table is not None:
            table.complete, table.checks = False, []
            table.columns = dict.fromkeys(table.columns, Column())
        what = shorten(".".join(table.name)) if table else "this statement"
        self.schema.faults.append((command.start, f"{what} cannot be read: {reason}"))

    def _read_other(self, command: Command) -> None:
        if found := _PATH.fullmatch(command.text):
            listed = re.sub("'", "", found[1] or found[2])
            names = [Words(item).name() for item in items_of(words_of(listed))]
            self._path = tuple(name for name in names if name not in (("$user",), ("default",)))
            self.schema.paths.add(self._path)
        elif re.match(r"(?i)do\b", command.text):
            # Whether the block's changes were made depends on its conditions.
            for change in _IN_BLOCK.finditer(command.text):
                named = re.search(r'(?i)\s\w+\s+(?:if exists\s+|only\s+)*([\w."]+)', change[0])
                harmless = re.search(r"(?i)\badd\s+constraint\b|\bowner\s+to\b", change[0])
                names_of = self.schema.tables if change[1].lower() == "table" else self._types
                name = tuple(named[1].replace('"', "").lower().split(".")) if named else ("",)
                if harmless:
                    continue
                for table in names_of.find(name, self._path):
                    table.complete, table.checks = False, []
                    table.columns = {n: c._replace(values=()) for n, c in table.columns.items()}
        elif found := re.match(r"(\w+)\s+(\w+)\s+\S+\s*\(", command.text):
            verb, kind = found.groups()
            if closest(kind, ["table"], 0.8) and closest(verb, ["create"], 0.8):
                raise DdlError("it should start with `CREATE TABLE`")

    def _define(self, command: Command, head: re.Match[str]) -> None:
        verb, kind, rest = head["verb"].lower(), head["kind"].lower(), command.text[head.end() :]
        names = self._types if kind in ("type", "domain") else self.schema.tables
        # The name is read first, so that a fault after it is known to be this table's.
        start = re.match(r"""(?:"[^"]*"|`[^`]*`|'[^']*'|[^()'"`])*""", rest)
        assert start is not None
        words = Words(words_of(start[0]))
        if_new = words.take("if not exists")
        words.take("if exists")
        only = words.take("only")
        if kind == "schema":
            self._schema(verb, head["how"].lower(), words)
        elif verb in ("drop", "rename"):
            for item in map(Words, items_of(words.rest)):
                if (table := self._one(names, item.name())) is not None:
                    self._move(names, table, item.name() if item.take("to") else None, command)
        elif verb == "create":
            name = words.name()
            name = (*self._path[0], *name) if self._path and len(name) == 1 else name
            known = any(each.name == name for each in names.find(name))
            is_temporary = "temp" in head["how"].lower().replace("temptable", "")
            if not (known and (if_new or is_temporary)):
                table = self._subject = Table(name, command, changed_at=command.start)
                names.add(table)
                if names is self._types:
                    table.columns["value"] = Column()
                else:
                    self.schema.created.setdefault(name[-1], []).append(table)
                words.rest += words_of(rest[start.end() :])
                self._create(table, kind, head["how"].lower(), words)
        elif (table := self._one(names, words.name())) is not None:
            self._subject = table
            words.rest += words_of(rest[start.end() :])
            self._alter(names, table, words, only, command)

    def _one(self, names: Names, name: Name) -> Table | None:
        found = names.find(name, self._path)
        return found[0] if len(found) == 1 else None

    def _type(self, name: Name) -> Table | None:
        found = self._one(self._types, name)
        return None if found is self._subject else found

    def _schema(self, verb: str, how: str, words: Words) -> None:
        name = words.name()
        if verb == "create" and "replace" in how:  # as Snowflake writes it, which then uses it
            self._path = (name,)
            self.schema.paths.add(self._path)
        elif verb == "drop" or words.take("rename to"):
            new = words.name() if verb == "alter" else None
            for names in (self.schema.tables, self._types):
                for table in [each for each in names if each.name[-2:-1] == name[-1:]]:
                    self._move(names, table, new and (*new, table.name[-1]), table.made_by)

    def _move(self, names: Names, table: Table, to: Name | None, command: Command) -> None:
        names.remove(table)
        if to is not None:
            table.name = (*table.name[:-1], *to) if len(to) == 1 else to
            table.changed_at = max(table.changed_at, command.start)
            names.add(table)

    def _create(self, table: Table, kind: str, how: str, words: Words) -> None:
        if words.take("on cluster"):
            words.name()
        if kind == "domain":
            words.take("as")
            table.columns["value"] = read_column(words, self._type)
            add_checks(table, words.rest)
        elif kind == "type":
            if words.take("as enum") and words.peek()[:1] == "(":
                table.columns["value"] = Column("text", enum_values(words.rest[0]))
            elif words.take("as") and words.peek()[:1] != "(":  # DuckDB's other name for a type
                table.columns["value"] = read_column(words, self._type)
            else:
                table.columns["value"] = Column("record")
        elif kind == "view":
            self._create_view(table, words)
        elif "virtual" in how or words.take("of"):  # its columns are a module's or a type's
            table.complete = False
        else:
            self._create_table(table, words)

    def _create_view(self, table: Table, words: Words) -> None:
        table.is_view = True
        target = words.name() if words.take("to") else None  # where ClickHouse keeps its rows
        for item in words.group() or ():
            add_item(table, item, self._type)
        if target and not table.columns:
            self._copy(table, target)
        elif not table.columns or not all(each.spelling for each in table.columns.values()):
            if not words.skip_to("as"):
                raise DdlError("it has no `AS`")
            self._set_query(table, words)

    def _set_query(self, table: Table, words: Words) -> None:
        # Words were cut at each sign, so the query is taken from the text.
        text, at = table.made_by.text, len(table.made_by.text)
        for word in reversed(words.rest):
            at = text.rindex(word, 0, at)
        ending = r"(?i)\swith\s+((no\s+)?data|(\w+\s+)?check\s+option|no\s+schema\s+binding)\s*$"
        table.query, table.path = re.sub(ending, "", text[at:]), self._path

    def _create_table(self, table: Table, words: Words) -> None:
        if words.take("partition of"):
            self._copy(table, words.name(), with_checks=True, follows=True)
        elif words.take("like", "clone as", "clone"):
            self._copy(table, words.name())
        if words.take("cluster by"):  # Snowflake writes this before the columns
            words.take("linear")
            words.group()
        is_query = re.match(r"(?i)\(\s*(select|with)\b", words.peek())
        items = None if is_query else words.group()
        tail = Words(words.rest)
        if tail.skip_to("inherits"):
            for parent in tail.group() or ():
                self._copy(table, Words(parent).name(), with_checks=True, follows=True)
        for item in items or ():
            if (like := Words(item)).take("like"):
                options = " ".join(item).lower()
                with_checks = bool(re.search("including (all|constraints)", options))
                self._copy(table, like.name(), with_checks and "excluding con" not in options)
            else:
                add_item(table, item, self._type)
        if words.skip_to("as") or is_query or words.peek() == "select":
            self._create_from(table, words)
        elif items is None and not table.columns and table.complete:
            if not words.skip_to("using"):  # Spark takes the columns from the files
                raise DdlError("it has no list of columns")
            table.complete = False

    def _create_from(self, table: Table, words: Words) -> None:
        if any(column.spelling for column in table.columns.values()):
            table.complete = False  # MySQL adds the query's columns to the listed ones
        elif re.match(r"\(|(select|with|from|values)$", words.peek()):
            self._set_query(table, words)
            work_out_view(table, self.schema)
            # Rows that are added later need not keep to the lists of the tables it came from.
            table.columns = {n: c._replace(values=()) for n, c in table.columns.items()}
        else:
            words.take("table")
            self._copy(table, words.name())

    def _copy(
        self, table: Table, name: Name, with_checks: bool = False, follows: bool = False
    ) -> None:
        source = self._one(self.schema.tables, name)
        if source is None or source is table:
            table.complete = False
            return
        work_out_view(source, self.schema)
        for name_of, column in source.columns.items():
            table.columns[name_of] = column._replace(values=()) if source.is_view else column
        table.complete &= source.complete
        if with_checks:
            table.checks += source.checks
        if follows:
            source.children.append(table)

    def _alter(
        self, names: Names, table: Table, words: Words, only: bool, command: Command
    ) -> None:
        if words.take("on cluster"):
            words.name()
        before: list[str] = []
        for action in items_of(words.rest):
            item = Words(action)
            if item.take("rename to", "rename as") or (len(action) == 2 and item.take("rename")):
                self._move(names, table, item.name(), command)
            elif item.take("set schema"):
                self._move(names, table, (*item.name(), table.name[-1]), command)
            elif item.take("add value", "rename value"):
                self._alter_enum(table, action[0].lower(), action)
            elif item.take("attach partition", "inherit") and item.peek()[:1] not in "('":
                if (other := self._one(names, item.name())) is not None:
                    parent, child = (
                        (other, table) if action[0].lower() == "inherit" else (table, other)
                    )
                    parent.children.append(child)
            elif item.take("detach partition", "no inherit") and item.peek()[:1] not in "('":
                if (other := self._one(names, item.name())) is not None:
                    table.children = [each for each in table.children if each is not other]
                    other.children = [each for each in other.children if each is not table]
            elif table.is_view and item.take("as", "modify query"):
                table.columns, table.complete, table.query = {}, False, None
                return
            elif names is self._types:
                if "constraint" in map(str.lower, action) or item.take("add check"):
                    alter(table, action, self._type)
            else:
                # Snowflake's `ADD COLUMN a int, b int` says the verb once.
                is_more = before[:1] in (["add"], ["drop"]) and not _VERB.match(action[0])
                before = before if is_more else [action[0].lower()]
                if before == ["rename"]:
                    work_out_view(table, self.schema)
                for each in [table] if only and before != ["drop"] else _family(table):
                    if alter(each, before + action if is_more else action, self._type):
                        each.changed_at = command.start

    def _alter_enum(self, table: Table, verb: str, action: list[str]) -> None:
        texts = [unquoted(word) for word in action if word[0] == "'"]
        column = table.columns.get("value")
        if column is not None and column.values and texts:
            kept = [value for value in column.values if verb == "add" or value != texts[0]]
            new = texts[0] if verb == "add" else texts[-1]
            table.columns["value"] = column._replace(values=tuple(dict.fromkeys([*kept, new])))


def _family(table: Table) -> list[Table]:
    """Return a table and all that inherit from it."""
    found = [table]
    for each in found:
        found += [child for child in each.children if child not in found]
    return found
