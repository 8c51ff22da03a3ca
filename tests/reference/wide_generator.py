"""Adds text functions, lists, tables, scores and rows in order to the generator's forms."""

from reference import samples
from reference.conditions import ListFile, Score, Signal, spelling
from reference.generator import CHOICES, FORMS, ROW_FORMS, TIE_FORMS, Generator
from reference.world import SORTS, WIDE

# By the name of what they try. Each is a whole test, and also a part of larger ones.
TESTS = {
    "text test of a list": "{bare text} {not}{text_test} {entries piece}",
    "matches a list": "{bare text} {not}matches {entries pattern}",
    "in a list file": "{bare text} {not}in {file code} or {bare number} in {file number}",
    "lookup": "{tie lookup}",
    "lookup of text": "lookup({table text}, {bare code}, {text}) {equal} {bare code}",
    "lookup of a flag": "lookup({table boolean}, {bare code}, {boolean})",
    "score": "{tie score}",
    "fold": "fold({prose text}) {equal} {folded text}",
    "has_word": "has_word({prose text}, {words word})",
    "has_lookalike": "has_lookalike({bare disguise}, {words plain})",
    "similarity": "similarity({bare text}, {text}) {order} {share}",
    "domain": "domain({bare url}) {equal} {host}",
    "no domain": "domain({bare url}) {null_test}",
    "in_domain": "in_domain({bare url}, {words domain})",
    "links_to": "links_to({bare message}, {words domain})",
    "links_outside": "links_outside({bare message}, {words domain})",
    "in_network": "in_network({bare address}, {words range})",
    "hour": "{tie hour}",
    "weekday": "{tie weekday}",
    "distance_km": "{near distance}",
    "round": "{tie round}",
    "median": "{tie median}",
    "percentile": "{tie percentile}",
    "stddev": "{near stddev}",
    "text list column": "{bare tags} {not}contains {words tag}",
    "integer list column": "{bare numbers} {not}contains {item}",
    "length of a list column": "{tie items}",
    "peak": "{tie peak}",
    "sequence": "{chain then}",
    "then no": "{chain no}",
    "previous": "{tie previous}",
    "previous in a quantifier": "{quantifier}({neighbours test})",
    "within": "{tie within}",
    "within in a quantifier": "{quantifier}({recent test})",
    "first and last": "{tie ends}",
    "previous with where": "{quantifier}({recent before})",
    "at_least": "{not}at_least({least}, {signal test}, {signal test}, {signal test})",
    "join": "length(join({bare text}, {bare text})) > 9",
    "concat": "length(concat({bare text}, {bare text})) > 9",
    "count_matches": "count_matches({prose text}, {finding}) {order} {least}",
    "extract": "length(extract({prose text}, {finding})) {order} {least}",
}
_NUMBERS = {
    "lookup": [
        "lookup({table number}, {bare code}, {number})",
        "lookup({numbered number}, {tries number}, {number})",
    ],
    "score": ["{score number}"],
    "hour": ["hour({clock time})", "hour({clock time}, {zone})", "hour({bare time}, {bare zone})"],
    "weekday": [
        "weekday({clock time})", "weekday({clock time}, {zone})",
        "weekday({bare time}, {bare zone})",
    ],
    "round": ["round({number})", "round({number}, {digits})", "round({bare number} / 2, {digits})"],
    "median": ["median({row number})", "median({row number} where {row test})"],
    "percentile": [
        "percentile({row number}, {percent})",
        "percentile({row number} where {row test}, {percent})",
    ],
    "items": ["length({bare tags})", "length({bare numbers})"],
    "peak": ["{peak number}"],
    "previous": ["{neighbours number}"],
    "within": ["{recent number}"],
    "ends": ["{recent end}"],
}  # fmt: skip
# These are seldom fractions, so they are compared with a margin.
_ROOTS = {
    "distance": [
        "distance_km({bare latitude}, {bare longitude}, {bare latitude}, {bare longitude})",
        "distance_km({bare latitude}, {bare longitude}, 59.91, -179.5)",
    ],
    "stddev": ["stddev({row number})", "stddev({row number} where {row test})"],
}
_PEAKS = [
    "count({query})", "count({query} where {row test})", "{counter}({column text})",
    "count_distinct({column key})", "count_distinct({column key} where {row test})",
    "sum({column number})", "sum({row number} where {row test})",
]  # fmt: skip
_NEIGHBOURS = {
    "test": [
        "{column K 1} {equal} previous({column K 1})", "previous({column K}) {null_test}",
        "{column time} - previous({column time}) {order} {window}",
        "previous({column number}) {order} {column number} and {row test}",
    ],
    "number": [
        "{aggregate}(previous({column number}))",
        "sum({column number} - previous({column number}) where {row test})",
        "count({query} where {column key} == previous({column key}))",
    ],
}  # fmt: skip
_RECENT = {
    "test": ["{anchor test} within {window}"],
    "number": [
        "count({query} within {window})", "sum({column number} where {row test} within {window})",
        "percentile({column number} within {window}, {percent})",
        "peak(count({query} within {window}) per {column key})",
    ],
    "end": [
        "first({column number})", "last({column number})", "last({row number} where {row test})",
        "first({column number} where {row test} within {window})",
    ],
    "before": [
        "{column K 1} {equal} previous({column K 1} where {anchor test})",
        "previous({column number} where {row test}) {order} {column number}",
    ],
}  # fmt: skip
_ENTRIES = {
    "piece": ["spam", "S", "caf", "#ad", "é", ".", "a b", "x", "!", "U", "买"],
    "pattern": [r"\bspam\b", "(?i)^us$", r"\d", "^#", "caf.$", r"^\w+$"],
    "code": SORTS["code"].values,
    "number": [0, 1, 3, 0.1, 0.3, 19.99, -1, 100],
    "word": samples.WORDS,
    "plain": samples.PLAIN_WORDS,
    "domain": samples.DOMAINS,
    "range": samples.RANGES,
    "tag": ["new", "vip", "VIP", "ne", "a,b"],
}


class WideGenerator(Generator):
    world = WIDE
    forms = FORMS | {
        "test": [*FORMS["test"], *TESTS.values()],
        "number": [*FORMS["number"], *[form for forms in _NUMBERS.values() for form in forms]],
        "text": [
            *FORMS["text"],
            "fold({text})",
            "domain({bare url})",
            "lookup({table text}, {text}, {text})",
        ],
    }
    tie_forms = TIE_FORMS | _NUMBERS
    choices = CHOICES | {
        "digits": ["0", "1", "2", "2", "-1"],
        "host": ["'bank.example'", "'evil.example'", "'xn--bcher-kva.example'"],
        "item": ["1", "2", "[3, 10]", "input.ceiling"],
        "least": ["1", "2", "2", "3"],
        "finding": [r"'\w+'", r"'(\w+?)\s'", r"'(?i)[a-s]+\b'", r"'\S(\w\w)?'", r"'\w+$'"],
        "percent": ["0", "10", "25", "50", "95", "99.9", "100"],
        "share": ["0", "0.2", "0.25", "0.5", "0.6", "0.75", "0.8", "1"],
        "window": ["5m", "10m", "10m", "20m", "1h", "24h"],
        "zone": list(map(spelling, samples.ZONES)),
    }

    def _some(self, kind):
        return self.random.sample(_ENTRIES[kind], self.pick((1, 2, 3, 4)))

    def file(self, kind, scope):
        lines = [self.pick(["{}", " {}\t", "\n{}", "# x\n{}"]).format(x) for x in self._some(kind)]
        text = "\n".join([*lines, self.pick(["", "# spam"])])
        return self._define(
            ListFile(text.replace("\n", self.pick(["\n", "\r\n"])), kind == "number")
        )

    def entries(self, kind, scope):
        """A list that is written out, named, or in a file."""
        if kind == "pattern" and self.random.random() < 0.6:
            return f"[{', '.join(self.pattern(kind, scope) for _ in range(self.pick((1, 2, 3))))}]"
        match self.pick(["written", "named", "file"]):
            case "written":
                return f"[{', '.join(map(spelling, self._some(kind)))}]"
            case "named":
                return self._define(self._some(kind))
        return self.file(kind, scope)

    def words(self, kind, scope):
        if self.random.random() < 0.2:
            return spelling(self.pick(_ENTRIES[kind]))
        return self.entries(kind, scope)

    def prose(self, kind, scope):
        return f"{self.pick(scope.readable)}.body"

    def folded(self, kind, scope):
        """Mostly a text that some row folds to."""
        return spelling(self._sample(self._fill("fold({prose text})", scope)) or "spam")

    def table(self, kind, scope):
        values = {"number": _ENTRIES["number"], "text": _ENTRIES["code"], "boolean": [True, False]}
        return self._define({key: self.pick(values[kind]) for key in self._some("code")})

    def numbered(self, kind, scope):
        """A table whose keys are integers."""
        return self._define({key: self.pick(_ENTRIES[kind]) for key in (0, 2, 3, 10, -1)})

    def tries(self, kind, scope):
        return f"{self.pick(scope.readable)}.tries"

    def score(self, kind, scope, forms=("{test}", "{plain test} {join} {free test}")):
        def signal(number):
            readable = (self.pick(WIDE.many), *WIDE.one)
            own = scope._replace(readable=readable, inside=False)
            when = self._fill(self.pick(forms), own)
            return Signal(f"s{number}", when, self.pick([30, 40, -20, 0.1, 0.2, 1]))

        return self._define(Score([signal(number) for number in range(self.pick((1, 2, 3)))]))

    def plain_score(self, kind, scope):
        """Has no constants: a query in `true or ...` is the one that does not undecide a score."""
        forms = ("{bare number} > 1", "{bare boolean} {join} customer.tries > 1")
        return self.score(kind, scope, forms)

    def clock(self, kind, scope):
        return self._fill(self.pick(["{bare time}", "({bare time} {sign} {window})"]), scope)

    def near(self, kind, scope):
        text = self._fill(self.pick(_ROOTS[kind]), scope)
        value = float(next(filter(None, (self._sample(text) for _ in range(9))), 0))
        return f"abs({text} - {value!r}) < {max(value * 1e-7, 1e-6)!r}"

    def _over(self, query, scope):
        return scope._replace(query=query, readable=(query, *WIDE.one), inside=True)

    def neighbours(self, kind, scope):
        return self._fill(self.pick(_NEIGHBOURS[kind]), self._over(self.pick(WIDE.many), scope), {})

    def recent(self, kind, scope):
        return self._fill(self.pick(_RECENT[kind]), self._over(self.pick(WIDE.many), scope), {})

    def signal(self, kind, scope):
        own = scope._replace(readable=(self.pick(WIDE.many), *WIDE.one), inside=False)
        return self._fill(self.pick(["{bare number} > 1", "{bare boolean}"]), own)

    def peak(self, kind, scope):
        per = self.pick(
            [" per {column key}", " per lower({column key})", " per [{query}.card, {query}.device]"]
        )
        clauses = self.pick([per, " within {window}", per + " within {window}"])
        form = f"peak({self.pick(_PEAKS)}{clauses})"
        return self._fill(form, self._over(self.pick(WIDE.many), scope))

    def chain(self, kind, scope):
        length = 2 if kind == "no" else self.pick((2, 2, 3))
        queries = [self.pick(WIDE.many) for _ in range(length)]
        forms = ["{query}", "{anchor test}", self.pick(ROW_FORMS["test"])]
        forms.append(self.pick([*forms, "previous({column number}) > 1"]))
        steps = [self._fill(self.pick(forms), self._over(each, scope)) for each in queries]
        text = (" then no " if kind == "no" else " then ").join(steps)
        if self.random.random() < 0.5:
            keys = [self.column("key", self._over(each, scope)) for each in sorted(set(queries))]
            self.random.shuffle(keys)
            text += f" per {keys[0]}" if len(keys) == 1 else f" per [{', '.join(keys)}]"
        if kind == "no" or self.random.random() < 0.7:
            text += self._fill(" within {window}", scope)
        return f"sequence({text})"
