"""Runs one query for many cases, where each is sure to get the rows that it would alone.

The query keeps its own text, and is run for each case with LATERAL. That loses the order of the
rows, so its ORDER BY and LIMIT are moved outside, where each case's rows are ranked. A case whose
rows tie and differ has no one right order, and is left to run alone.

It shares no code with a backtest's statement, so the runs that check that statement stay
independent of it though they use batches.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from playbook_runtime.adapters.databases.duckdb.database import Database
from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore
from playbook_runtime.adapters.databases.folder_tables import query_reads
from playbook_runtime.adapters.databases.local import LocalStore
from playbook_runtime.errors import EvidenceError
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Tuples
from playbook_runtime.sql.lexing import mask
from playbookc.engines.duckdb.inspector import described
from playbookc.engines.duckdb.plans import Ask, QueryPlan

Rows = Sequence[Sequence[Any]]

_PARAMETER = re.compile(r"\(\$(\d+)(::\w+)?\)")
_AS_TEXT = (str, int, float, bool, date, datetime, time, type(None))  # and back, with no change
_ENDING = re.compile(r"(?s)(?:\border\s+by\b(?P<order>.*?))?(?:\blimit\s+(?P<limit>[0-9]+)\s*)?\Z")
_DIRECTION = re.compile(r"(?:\s+(?:asc|desc))?(?:\s+nulls\s+(?:first|last))?\s*\Z")
_OWN_ROWID = "FROM duckdb_columns() WHERE lower(column_name) = 'rowid' AND NOT internal LIMIT 1"
_HAS_VIEWS = "SELECT view_name FROM duckdb_views() WHERE NOT internal"
# For each version of the data: how a query's text is run for many cases, if it can be.
_PLANNED = WeakKeyDictionary[Database, dict[str, "Batch | None"]]()


class Batch(NamedTuple):
    """A query, taken apart."""

    body: str  # with no ORDER BY or LIMIT, and with a column for each key that it does not give
    columns: int  # that are its own
    keys: int  # that were added
    order: str
    limit: int | None
    safe_texts: set[tuple[str, str | None]]

    def takes(self, request: EvidenceRequest, values: Sequence[Any]) -> bool:
        """Say whether a case's values mean the same in a batch."""
        return all(type(each) in _AS_TEXT and "\0" not in str(each) for each in values) and all(
            (text := request.parameters[name]) is None or (safe and re.fullmatch(safe, text))
            for name, safe in self.safe_texts
        )

    def statement(self, cases: Sequence[Sequence[Any]], most: int) -> tuple[str, list[Any]]:
        """Return SQL for each case's position, each row's rank, and the row; and its values."""
        texts = [[None if each is None else str(each) for each in case] for case in cases]
        values: list[Any] = [json.dumps(texts)]
        columns, spelt, body = ["pb_key"], dict[int, str](), self.body
        for found in reversed(list(_PARAMETER.finditer(mask(body)))):
            at, cast = int(found[1]) - 1, found[2] or ""
            if at not in spelt and all(case[at] == texts[0][at] for case in texts):
                values.append(cases[0][at])  # as a constant, it can narrow the scan
                spelt[at] = f"(${len(values)}{cast})"
            elif at not in spelt:
                columns.append(f"pb_cells[{at + 1}]{cast} AS pb_value_{at}")
                spelt[at] = f"(pb_case.pb_value_{at})"
            body = body[: found.start()] + spelt[at] + body[found.end() :]
        names = [f"pb_{index}" for index in range(self.columns + self.keys)]
        return (
            f"SELECT pb_key, rank() OVER (PARTITION BY pb_key {self.order}) AS pb_rank, "
            f"{', '.join(names[: self.columns])} FROM (SELECT {', '.join(columns)} FROM ("
            "SELECT unnest(pb_all) AS pb_cells, unnest(range(len(pb_all))) AS pb_key FROM ("
            """SELECT from_json($1, '[["VARCHAR"]]') AS pb_all))) AS pb_case, """
            f"LATERAL ({body}\n) AS pb_row({', '.join(names)}) "
            f"QUALIFY pb_rank <= {min(most, self.limit or most)} ORDER BY pb_key, pb_rank"
        ), values

    def split(self, rows: Rows, count: int, most: int) -> list[Rows | None]:
        """Return the rows of each of the first `count` cases, or None where they tie."""
        found: list[Rows | None] = [[] for _ in range(count)]
        for key, group in groupby(rows, itemgetter(0)):
            own = list(group)
            if key >= count:
                break
            # By their spelling, since 1 equals 1.0, and NaN equals nothing.
            if any(a[1] == b[1] and repr(a) != repr(b) for a, b in pairwise(own)):
                found[key] = None
            else:
                found[key] = [row[2:] for row in own[: min(most, self.limit or most)]]
        return found


def plan_batch(ask: Ask, request: EvidenceRequest, text: str, names: Sequence[str]) -> Batch | None:
    """Take apart a query's bound text, whose columns have these names. None if it is not safe."""
    text = text[: len(mask(text).rstrip("; \t\r\n"))]
    top = _top_level(text)
    ending = _ENDING.search(top)
    assert ending is not None  # all of it is optional
    limit = None if ending["limit"] is None else int(ending["limit"])
    plan = QueryPlan(ask, request)
    rest = top[: ending.start()] + (ending["order"] or "")
    has_more = re.search(r"\b(limit|offset|fetch|collate)\b", rest) or "#" in mask(text)
    if limit == 0 or has_more or not plan.is_orderless(limit is not None):
        return None
    order, keys, lowered = [], [], [name.lower() for name in names]
    at = ending.start("order")
    terms = ending["order"].split(",") if ending["order"] else []
    for term in terms:
        direction = _DIRECTION.search(term)
        assert direction is not None
        start = at + len(term) - len(term.lstrip())
        key, at = text[start : at + direction.start()], at + len(term) + 1
        bare = key.strip("()").strip().strip('"').lower()
        if bare == "all" or lowered.count(bare) > 1 or (bare.isdigit() and bare != key):
            return None
        if not bare.isdigit() and bare not in lowered:
            keys.append(key)
            index = len(names) + len(keys) - 1
        else:
            index = int(bare) - 1 if bare.isdigit() else lowered.index(bare)
        order.append(f"pb_{index}{direction[0]}")
    if not order and plan.is_a_scan and _has_row_numbers(ask, text, top):
        order, keys = [f"pb_{len(names)}"], ["rowid"]
    body = text[: ending.start()]
    if keys:
        # One more column would change what DISTINCT, GROUP BY ALL or a UNION does.
        if re.search(r"select\s+distinct\b|\bby\s+all\b|\b(union|except|intersect)\b", top):
            return None
        code = re.sub(r"\bdistinct\s+from\b", lambda found: " " * len(found[0]), top)
        if not (found := re.search(r"(?s)\bselect\b.*?(?<![\w.])(?=from\b)", code)):
            return None
        added = "".join(f", {key} AS pb_key_{index}" for index, key in enumerate(keys))
        body = f"{body[: found.end()]}{added} {body[found.end() :]}"
    clause = f"ORDER BY {', '.join(order)}" if order else ""
    return Batch(body, len(names), len(keys), clause, limit, plan.safe_texts())


def _has_row_numbers(ask: Ask, text: str, top: str) -> bool:
    """Say whether `rowid` is the place of a scan's rows. A view or a subquery has none."""
    if len(re.findall(r"(?i)\bselect\b", mask(text))) != 1 or not top.lstrip().startswith("select"):
        return False
    views = [re.escape(name) for (name,) in ask(_HAS_VIEWS, [])]
    names_a_view = views and re.search(rf"(?i)(?<!\w)({'|'.join(views)})(?!\w)", text)
    return not names_a_view and not ask(_OWN_ROWID, [])


def _top_level(text: str) -> str:
    """Return the code in small letters, with `'` in place of all that is quoted or bracketed."""
    code, depth = [], 0
    for character in mask(text):
        depth += character in "([{"
        code.append("'" if depth or not character.isascii() else character.lower())
        depth -= character in ")]}"
    return "".join(code)


def fetch_many(
    store: DuckDbStore, requests: Sequence[EvidenceRequest], most: int
) -> list[Tuples | None]:
    """Return each request's answer, or None if it must run alone. All are of one query.

    Together they get at most `most` rows.
    """
    found: list[Tuples | None] = [None] * len(requests)
    with suppress(EvidenceError):  # each case then fails, or does not, by itself
        prepared = store.prepare(requests[0].query)
        bound = [prepared.bind(each.parameters, each.now) for each in requests]
        # The text differs with the width of a whole number.
        text = Counter(text for text, _ in bound).most_common(1)[0][0]
        alike = [at for at, each in enumerate(bound) if each[0] == text]
        if (batch := _batch_of(store, requests[alike[0]], text)) is None:
            return found
        alike = [at for at in alike if batch.takes(requests[at], bound[at][1])]
        guards = store.guards(requests[alike[0]]) if alike else []
        alike = [at for at in alike if not any(x.refusal(requests[at].parameters) for x in guards)]
        answers = _run_batch(store, batch, [(requests[at], bound[at][1]) for at in alike], most)
        for at, answer in zip(alike, answers, strict=False):
            found[at] = answer
    return found


def _batch_of(store: DuckDbStore, request: EvidenceRequest, text: str) -> Batch | None:
    def ask(sql: str, values: list[Any]) -> Sequence[Any]:
        return LocalStore.run_sql(store, sql, values, request.timeout, 2**31)[1]

    store.load_tables(query_reads(request.query))
    planned = _PLANNED.setdefault(store.current_database(), {})
    if text not in planned:
        names = [name for name, *_ in described(store, request)]
        planned[text] = plan_batch(ask, request, text, names)
    return planned[text]


def _run_batch(
    store: DuckDbStore, batch: Batch, cases: list[tuple[EvidenceRequest, list[Any]]], most: int
) -> list[Tuples | None]:
    """Return the answers of the first few cases, which is all of them unless rows run out."""
    if not cases:
        return []
    *_, timeout, max_rows = cases[0][0]
    text, values = batch.statement([values for _, values in cases], max_rows + 1)
    rows = LocalStore.run_sql(store, text, values, timeout, most + 1)[1]
    answers = batch.split(rows, rows[-1][0] if len(rows) > most else len(cases), max_rows + 1)
    sure = {at: rows for at, rows in enumerate(answers) if rows is not None}
    if not sure:
        return []
    # One case is also run alone. That makes the checks of any run, and shows the names.
    fullest = max(sure, key=lambda at: len(sure[at]))
    names, alone = store.fetch_tuples(cases[fullest][0])
    if repr(list(alone)) != repr(sure[fullest]):
        return []
    extremes = store.prepare(cases[0][0].query).extremes
    return [
        None
        if rows is None or any(type(row[at]) is str for at in extremes for row in rows)
        else (names, rows)
        for rows in answers
    ]
