"""Seeded conditions, formulas and evidence over the fixture project.

Conditions are well typed. Some are ambiguous about rows, so callers keep those that compile.
"""

import random
from datetime import UTC, datetime, timedelta

from builtin_forms import AGGREGATES, CALLS, TESTS
from playbook_compiler.pipeline import analyse
from projects import fixture_files, rules, write_project

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
COLUMNS = {
    "logins": {
        "country": "string", "failed": "integer", "ip": "string", "risk": "float",
        "vpn": "boolean", "seen": "datetime",
    },
    "reports": {"reason": "string", "weight": "integer", "ip": "string", "day": "date"},
    "account": {"home": "string", "age_days": "integer", "verified": "boolean", "email": "string"},
}  # fmt: skip
MANY = ("logins", "reports")
# The fixture has no date column of its own.
FILES = {
    "catalog/reports.sql": fixture_files()["catalog/reports.sql"]
    .replace("ip string", "ip string, day date\n-- time: day")
    .replace("ip FROM", "ip, day FROM")
}

_KINDS = {"integer": "number", "float": "number", "date": "time", "datetime": "time"}
_LITERALS = {
    "number": ["0", "1", "2", "3", "10", "-1", "0.5", ".25", "1e3", "1e308", "9" * 70],
    "string": ["'US'", '"CA"', "''", "'us'", "'İß'", "'日本🙂'", r"'it\'s'", r"'a\\'"],
    "duration": ["0s", "90s", "15m", "24h", "7d", "1.5h", "900000000d"],
    "boolean": ["true", "FALSE"],
    "time": ["now"],
}
_SPANS = ["0s", "1h", "11h", "12h", "24h", "7d"]
_TIME_TEXTS = ["'2026-06-01'", "'2026-05-31T12:00:00Z'", "'2026-06-01T14:00:00+02:00'"]
_VALUES = {
    "string": ["US", "CA", "", "us", "İß", "日本🙂", "it's", "a\\", "10.1.1.1", "www.a.example/"],
    "integer": [0, 1, 2, 3, 10, -1, 2**63, 10**70],
    "float": [0.0, 0.25, 0.5, 1.0, -2.5, 1e308],
    "boolean": [True, False],
    "datetime": [NOW - timedelta(hours=hours) for hours in (0, 1, 12, 24, 200, -5)],
    "date": [NOW.date() - timedelta(days=days) for days in (0, 1, 7)],
}


class Generator:
    """Below, `rows` names the queries whose bare columns an expression may mention."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self._earlier = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def evidence(self):
        sizes = {query: self.pick(0, 1, 2, 3) for query in MANY} | {"account": self.pick(0, 1, 1)}
        return {
            query: [{name: self._cell(kind) for name, kind in columns.items()} for _ in range(size)]
            for query, columns in COLUMNS.items()
            for size in [sizes[query]]
        }

    def inputs(self):
        return {
            "account_id": "a1",
            "strict": self.pick(True, False),
            "ceiling": self.pick(0, 2, 10),
        }

    def condition(self, depth=3):
        """A rule's condition. Parts of earlier ones recur, so that rules share work."""
        roll = self.random.random()
        if self._earlier and roll < 0.1:
            return self.pick(*self._earlier)
        if depth and roll < 0.7:
            parts = [f"({self.condition(depth - 1)})" for _ in range(self.pick(2, 2, 3))]
            return self.pick(" and ", " or ", " && ", " || ", " AND ").join(parts)
        self._earlier.append(self.test((self.pick(*MANY), "account"), self.pick(0, 1, 1, 2)))
        return self._earlier[-1]

    def test(self, rows, depth):
        form = self.pick(*range(16 if depth else 7))
        depth = max(depth - 1, 0)
        kind = self.pick("number", "number", "string", "time", "duration", "boolean")
        negated = self.pick("", "not ")
        if form < 3:
            ordered = kind not in ("string", "boolean")
            op = self.pick("==", "!=", *(["<", "<=", ">", ">="] if ordered else []))
            return f"{self.value(kind, rows, depth)} {op} {self._operand(kind, rows, depth)}"
        if form == 3:
            ending = self.pick("is null", "is not null", "== null", "!= null")
            return f"{self.value(kind, rows, depth)} {ending}"
        if form == 4:
            pattern = self.pick("'^U'", "'(?i)s$'", r"'\p{Han}'", "''")
            if self.random.random() < 0.25:
                return f"{self.value('string', rows, depth)} {negated}matches {pattern}"
            test = self.pick(*self.pick(*TESTS.values())).replace("{not}", negated)
            return _fill(test, lambda kind: self.value(kind, rows, depth))
        if form == 5:
            count = self.pick(1, 2, 3)
            items = [self.pick("null", *[self._operand(kind, rows, 0)] * 4) for _ in range(count)]
            return f"{self.value(kind, rows, depth)} {negated}in [{', '.join(items)}]"
        if form == 6:
            return self.value("boolean", rows, depth)
        query = self.pick(*COLUMNS)
        if form < 9:
            kind = self.pick("number", "string", *(["time"] if query in MANY else []))
            column = self._column(kind, [query])
            among = self.pick(column, f"({column} where {self._about(query, depth)})")
            if among == column and kind == "string" and query not in MANY:
                among = f"[{column}]"  # `in` refuses one text
            return f"{self.value(kind, rows, depth)} {negated}in {among}"
        if form < 11:
            test = self._about(query, depth) + self._within(query)
            return f"{negated}{self.pick('any', 'all', 'none')}({test})"
        if form == 15:
            parts = [self.test((self.pick(*MANY), "account"), depth) for _ in range(3)]
            return f"{negated}at_least({self.pick(1, 2, 2, 3)}, {', '.join(parts)})"
        if form == 14:
            return self._sequence(depth)
        if form == 11:
            return f"{self.pick('not ', '!')}({self.test(('account',), depth)})"
        return f"({self.test(rows, depth)} {self.pick('and', 'or')} {self.test(rows, depth)})"

    def value(self, kind, rows, depth):
        if not depth or self.random.random() < 0.25:
            column = self._column(kind, rows)
            inputs = {"number": ["input.ceiling"], "boolean": ["input.strict"]}.get(kind, [])
            if column and column.split(".")[0] in MANY and self.random.random() < 0.04:
                query = column.split(".")[0]
                limit = self.pick("1", "input.ceiling", "account.age_days")
                where = self.pick("", "", f" where {self._column('number', [query])} <= {limit}")
                column = f"previous({column}{where})"
            leaf = self.pick(*_LITERALS[kind], *inputs)
            return column if column and self.random.random() < 0.75 else leaf
        forms = [
            "if({T}, {K}, {K})",
            "if({T}, {K}, null)",
            *[self.pick(*each) for each in CALLS[kind].values()],
        ]
        forms += {"number": ["{A}"] * 8, "time": ["{A}"] * 2, "boolean": ["({T})"]}.get(kind, [])

        def part(name):
            if name == "T":
                return self.test(rows, depth - 1)
            if name == "A":
                return self._aggregate(kind, depth - 1)
            return self.value(kind if name == "K" else name, rows, depth - 1)

        return _fill(self.pick(*forms), part)

    def formula(self, depth=3):
        """A confidence formula, which may well be out of range or reward doubt."""
        if not depth or self.random.random() < 0.15:
            return self.pick(
                "c_ground", "c_ground", "u_llm", "(1 - u_llm)", "(1 - u_llm)", "alpha", "0", "1",
                "0.5", "data_quality", "count(logins)", "avg(logins.risk)", "account.age_days",
                "(count(logins where logins.vpn) / count(logins))",
            )  # fmt: skip
        form = self.pick(
            "({F} * {F})", "({F} * {F})", "({F} + {F})", "({F} - {F})", "({F} / {F})", "(1 - {F})",
            "min({F}, {F})", "max({F}, {F})", "clamp({F}, 0, 1)", "abs({F})", "coalesce({F}, {F})",
            "if({F} > {F}, {F}, {F})", "if({F} <= 0.5, {F}, {F})", "if(account.verified, {F}, {F})",
            "if({F} is null, {F}, {F})", "if({F} < 1, {F}, null)", "(({F} + {F}) / 2)",
        )  # fmt: skip
        return _fill(form, lambda _: self.formula(depth - 1))

    def _cell(self, kind):
        return None if self.random.random() < 0.2 else self.pick(*_VALUES[kind])

    def _column(self, kind, rows):
        names = [
            f"{query}.{name}"
            for query in rows
            for name, own in COLUMNS[query].items()
            if _KINDS.get(own, own) == kind
        ]
        return self.pick(*names) if names else None

    def _operand(self, kind, rows, depth):
        as_text = kind == "time" and self.random.random() < 0.4
        return self.pick(*_TIME_TEXTS) if as_text else self.value(kind, rows, depth)

    def _about(self, query, depth):
        """A test that surely mentions a bare column of `query`."""
        anchor = f"{self._column('number', [query])} {self.pick('>', '<=', '!=')} 1"
        other = self.test((query, "account"), depth)
        return self.pick(anchor, f"{anchor} and {other}", f"not ({anchor} or {other})")

    def _within(self, query):
        return self.pick("", "", "", f" within {self.pick(*_SPANS)}") if query in MANY else ""

    def _aggregate(self, kind, depth):
        query = self.pick(*(MANY if kind == "time" else COLUMNS))
        where = self.pick("", f" where {self._about(query, depth)}")
        where += self._within(query)
        item = self._column(kind, [query])
        form = self.pick(*self.pick(*AGGREGATES[kind].values()))
        if query in MANY and self.random.random() < 0.15:
            return f"{self.pick('first', 'last')}({item}{where})"
        if kind == "time":
            return _fill(form, lambda _: item + where)
        item = self.pick(item, f"{item} + {self.value('number', (query, 'account'), depth)}")
        if query in MANY and self.random.random() < 0.3:
            total = self.pick(f"count({query}", f"sum({item}", f"count_distinct({item}")
            per, within = f" per {query}.ip", f" within {self.pick(*_SPANS)}"
            return f"peak({total}{where}){self.pick(per, within, per + within)})"
        return self.pick(f"count({query}{where})", *[_fill(form, lambda _: item + where)] * 3)

    def _sequence(self, depth):
        queries = [self.pick(*MANY) for _ in range(self.pick(2, 2, 3))]
        steps = [self.pick(query, query, self._about(query, depth)) for query in queries]
        keys = ", ".join(f"{query}.ip" for query in sorted(set(queries)))
        per, within = self.pick("", "", f" per [{keys}]"), f" within {self.pick(*_SPANS)}"
        if len(steps) == 2 and self.random.random() < 0.4:
            return f"sequence({' then no '.join(steps)}{per}{within})"
        return f"sequence({' then '.join(steps)}{per}{self.pick('', within)})"


def _fill(form, part):
    pieces = form.replace("}", "{").split("{")
    return "".join(part(piece) if index % 2 else piece for index, piece in enumerate(pieces))


def analyse_conditions(folder, conditions):
    """Check a playbook that has a rule for each condition."""
    return analyse(write_project(folder, rules(*conditions), FILES))


def sound_conditions(folder, generator, count):
    """Generate `count` conditions, and return those that are not ambiguous about rows."""
    conditions = [generator.condition(generator.pick(0, 1, 2, 3)) for _ in range(count)]
    analysis = analyse_conditions(folder, conditions)
    faults = [each for each in analysis.diagnostics if each.severity == "error"]
    assert {each.code for each in faults} <= {"ambiguous-row"}, faults
    typed = [rule.condition for rule in analysis.checked.plan.rules]
    return [text for text, node in zip(conditions, typed, strict=True) if node.type == "boolean"]
