"""What is fuzzed. A target's `run` takes any bytes, and raises only if it finds a fault."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import yaml

from playbook_compiler import CompileError
from playbook_compiler.pipeline import analyse
from playbook_grammar import ParseError, nodes, parse_expression, print_expression
from playbook_runtime import Bundle, InputError, RecordedEvidence, Runner, ScriptedModel
from playbook_runtime.advice.replies import ReplyReader
from playbook_runtime.errors import BundleError
from playbook_runtime.expressions.builtins import all_builtins
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.plan import Contract
from playbookc.actions.format import format_playbook
from playbookc.reports.case_context import context_of
from playbookc.reports.terminal.diagnostics import render_diagnostic
from projects import PLAYBOOK, fixture_files, merged, rules, write_project
from properties.test_mutations import FULL, SCHEMA, SQL, mutate_data, mutate_text
from random_playbooks import FILES, NOW, Generator

TESTS = Path(__file__).parent.parent
EVIDENCE = [Generator(seed).evidence() for seed in range(4)]
LABELS = ["REMOVE", "REVIEW", "ALLOW"]
VERDICT = '{"verdict": "ALLOW", "rationale": "Ordinary use.", "confidence_score": 4}'


def cases(pattern):
    files = sorted(TESTS.glob(pattern))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def snapshot_files(ending):
    """The files of the snapshot cases whose names end so."""
    paths = sorted(TESTS.glob("snapshots/*.txt"))
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    return re.findall(rf"(?ms)^--- \S+{re.escape(ending)}\n(.*?)(?=^--- )", text)


def check(path):
    """Check a playbook, and run it if it compiles. Return its bundle, or None."""
    analysis = analyse(path, proofs="none")
    for each in analysis.diagnostics:
        assert 0 <= each.place.start <= each.place.end <= len(each.place.source.text), each
        assert each.message.isprintable(), each
        render_diagnostic(each).encode()
    if analysis.report.has_errors:
        return None
    compiled = analysis.bundle()
    loaded = Bundle.from_bytes(compiled.to_bytes())
    assert loaded.plan == compiled.plan
    run_case(loaded)
    return loaded


def run_case(bundle):
    assert bundle.first_match({}, now=NOW) in {None, *(rule.id for rule in bundle.plan.rules)}
    queries = {query.id for query in bundle.plan.queries}
    for evidence in EVIDENCE[:2]:
        rows = RecordedEvidence({name: evidence[name] for name in evidence.keys() & queries})
        model = ScriptedModel(['{"request_evidence": ["devices"]}', VERDICT, VERDICT])
        runner = Runner(bundle, evidence=rows, model=model, always_ask=True)
        with suppress(InputError):
            json.dumps(runner.run({"account_id": "a1"}, now=NOW).to_dict(), allow_nan=False)


class Target:
    def __init__(self, folder):
        self.path = write_project(folder, files=FILES)

    def mutate(self, chance, data):
        """Change whole words, which gets further into a parser than changing bytes does."""
        return mutate_text(chance, data.decode(errors="replace") + " " * 12).rstrip(" ").encode()


class Conditions(Target):
    def seeds(self):
        patches = [case.get("patch", {}) for case in cases("conformance/cases/conditions*")]
        logic = [patch.get("decision_logic", {}) for patch in [FULL, *patches]]
        return [rule["condition"] for each in logic for rule in each.get("hard_rules", [])]

    def run(self, data):
        text = data.decode(errors="replace")
        try:
            tree = parse_expression(text)
        except ParseError as error:
            assert 0 <= error.span[0] <= error.span[1] <= len(text)
            return
        assert all(0 <= n.span.start < n.span.end <= len(text) for n in nodes.descendants(tree))
        assert parse_expression(print_expression(tree)) == tree
        patch = rules(text, definitions=FULL["definitions"])
        playbook = merged(yaml.load(fixture_files()[PLAYBOOK], yaml.CSafeLoader), patch)
        written = yaml.dump(playbook, Dumper=yaml.CSafeDumper, allow_unicode=True)
        self.path.write_bytes(written.encode())
        if check(self.path):
            formatted = format_playbook(self.path, written)
            assert format_playbook(self.path, formatted) == formatted


class Documents(Target):
    def seeds(self):
        full = merged(yaml.safe_load(fixture_files()[PLAYBOOK]), FULL)
        styles = [{}, {"default_flow_style": True}, *({"default_style": s} for s in "'\"|>")]
        files = [case.get("files", {}) for case in cases("conformance/cases/diagnostics.jsonl")]
        return [
            json.dumps(full),
            json.dumps(full, indent="\t"),
            yaml.dump(full).replace("\n", "\r\n"),
            fixture_files()[PLAYBOOK] + "definitions:\n  <<: &m {a: &x logins.vpn}\n  b: *x\n",
            *(yaml.dump(full, width=40, **style) for style in styles),
            *(each[PLAYBOOK] for each in files if each.get(PLAYBOOK)),
        ]

    def mutate(self, chance, data):
        return mutate_json(chance, data) or super().mutate(chance, data)

    def run(self, data):
        path = self.path.with_suffix(".json") if data.startswith(b'{"') else self.path
        path.write_bytes(data)
        if check(path):
            with suppress(CompileError, UnicodeDecodeError):
                format_playbook(path, data.decode("utf-8-sig"))


class Catalog(Target):
    def __init__(self, folder):
        patch = rules("logins.failed > 1", baseline_catalog_refs=["logins@1.0.0"])
        self.path = write_project(folder, patch, {"catalog/schema.sql": SCHEMA})

    def seeds(self):
        shipped = sorted(TESTS.parent.glob("playbooks/catalog/*.sql"))
        texts = [path.read_text(encoding="utf-8") for path in shipped] + snapshot_files(".sql")
        renamed = [re.sub(r"catalog_id: \w+", "catalog_id: logins", t, count=1) for t in texts]
        dialects = ["sqlite", "duckdb", "postgres", "spark"]
        return [SQL, *(f"-- dialect: {name}\n{SQL}" for name in dialects), *renamed]

    def run(self, data):
        (self.path.parent / "catalog" / "logins.sql").write_bytes(data)
        check(self.path)


class Replies(Target):
    reader = ReplyReader(LABELS, Contract(), "The worked example's rationale.")

    def seeds(self):
        scripted = [case["replies"][0] for case in cases("conformance/cases/replies.jsonl")]
        return scripted + [case["reply"] for case in cases("replies/hard_replies.jsonl")]

    def run(self, data):
        text, _, content = data.decode(errors="surrogateescape").partition("\x01")
        reading = self.reader.read(text, lambda: [content], ["logins"])
        # The reader catches every exception, and reports it in these words.
        assert "could not be read" not in (reading.problem or ""), reading.problem
        assert reading.verdict or reading.requests or reading.declined or reading.problem
        if reading.verdict:
            assert reading.verdict.verdict in LABELS
            json.dumps(reading.verdict.to_dict(), allow_nan=False, ensure_ascii=False).encode()


class Bundles(Target):
    def seeds(self):
        conditions = Conditions.seeds(self)
        patches = [FULL, *(rules(*conditions[at : at + 2]) for at in range(3, 180, 6))]
        analyses = [analyse(write_project(self.path.parent, each, FILES)) for each in patches]
        bundles = [each.bundle() for each in analyses if not each.report.has_errors]
        # Mutations of the prompt's prose would find nothing.
        plans = [b.plan._replace(prompt=b.plan.prompt._replace(system="")) for b in bundles]
        return [Bundle(plan).to_bytes().decode() for plan in plans]

    def mutate(self, chance, data):
        return mutate_json(chance, data) or super().mutate(chance, data)

    def run(self, data):
        with suppress(ValueError, RecursionError):
            if isinstance(content := json.loads(data), dict):
                content.pop("digest", None)
                canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
                content["digest"] = "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()
                data = json.dumps(content).encode()
        try:
            bundle = Bundle.from_bytes(data)
        except BundleError:
            return
        assert Bundle.from_bytes(bundle.to_bytes()).plan == bundle.plan
        run_case(bundle)


class NewSyntax(Target):
    """Windows, sequences, words, lists, tables and scores, which are also run on rows."""

    NAMES: ClassVar = {
        "lists": {"words": "lists/w.txt"},
        "tables": {"limits": {"US": 5, "NO": 3}},
        "scores": {"risk": [{"signal_id": "s", "when": "logins.vpn", "points": 2}]},
    }

    def __init__(self, folder):
        self.cases = cases("conformance/cases/additions.jsonl")
        self.files = FILES | {k: v for case in self.cases for k, v in case["files"].items()}
        self.evidence = Generator(1).evidence()
        for case in self.cases:
            self.evidence |= {
                query: rows
                for query, rows in case.get("evidence", {}).items()
                if isinstance(rows, list) and len(rows) > len(self.evidence.get(query, ()))
            }
        queries = ["logins", "account", "reports", "changes", "payouts", "post"]
        self.patch = self.NAMES | {"baseline_catalog_refs": [f"{each}@1.0.0" for each in queries]}
        self.path = write_project(folder, rules("logins.vpn", **self.patch), self.files)
        self.playbook = yaml.load(self.path.read_text(), yaml.CSafeLoader)

    def seeds(self):
        logic = [case["patch"]["decision_logic"]["hard_rules"] for case in self.cases]
        examples = [text for record in all_builtins() for text, _ in record.examples]
        own = ["risk >= 2", "logins.failed > lookup(limits, account.home, 1)", "post.text in words"]
        return [*{rule["condition"]: 0 for each in logic for rule in each}, *examples, *own]

    def run(self, data):
        text = data.decode(errors="replace")
        with suppress(ParseError):
            tree = parse_expression(text)
            assert parse_expression(print_expression(tree)) == tree
            playbook = merged(self.playbook, rules(text))
            self.path.write_bytes(yaml.dump(playbook, Dumper=yaml.CSafeDumper).encode())
            self.check_and_decide()

    def check_and_decide(self):
        if not (bundle := check(self.path)):
            return
        result = Runner(bundle, RecordedEvidence(self.evidence)).run({"account_id": "a1"}, NOW)
        context_of(bundle.plan, result.to_dict(), result)
        if all(isinstance(rows, list) for rows in result.evidence.values()):
            holds = Interpreter(result.evidence, result.inputs, NOW).value
            first = next((x.id for x in bundle.plan.rules if holds(x.condition, {})), None)
            assert result.hard_rule_triggered == first


class Lists(NewSyntax):
    """A list file. Its first byte chooses the test that reads it."""

    TESTS = (
        "has_word(post.text, words)", "has_lookalike(post.text, words)", "post.text contains words",
        "post.text matches words", "links_to(post.text, words)", "in_network(logins.ip, words)",
        "logins.failed in words", "fold(post.text) starts_with words or post.other ends_with words",
    )  # fmt: skip

    def seeds(self):
        lists = [
            "casino\n# a note\n\n#ad\n", "\ufeffé\r\n日本\r\n", "example.com\nbücher.de\n",
            "10.0.0.0/8\n::1\n", "1\n2.5\n-3\n", "\\bc.s\n(a|b)+$\n",
            "".join(f"w{n}.*x\n" for n in range(60)),
        ]  # fmt: skip
        return [f"{at}{text}" for at in range(len(self.TESTS)) for text in lists]

    def run(self, data):
        condition = self.TESTS[sum(data[:1]) % len(self.TESTS)]
        self.path.write_text(json.dumps(merged(self.playbook, rules(condition))))
        (self.path.parent / "lists" / "w.txt").write_bytes(data[1:])
        self.check_and_decide()


class Imports(NewSyntax):
    """A file of definitions, which may import others or itself."""

    def seeds(self):
        parts = [
            {}, {"lists": {"more": "w.txt"}}, {"tables": {"t": {1: "1h", 2: "2d"}}},
            {"imports": ["a.definitions.yaml"]}, {"imports": ["b.definitions.yaml", "../x.yaml"]},
            {"scores": {"mine": self.NAMES["scores"]["risk"]}},
        ]  # fmt: skip
        used = ["logins.vpn", "has_word(post.text, more)", "mine > 1 or used", "gambling"]
        files = [part | {"definitions": {"used": each}} for part in parts for each in used]
        return [write(each) for each in files for write in (yaml.dump, json.dumps)]

    def mutate(self, chance, data):
        return mutate_json(chance, data) or super().mutate(chance, data)

    def run(self, data):
        patch = rules("used", imports=["shared/b.definitions.yaml"]) | {"lists": None}
        self.path.write_text(json.dumps(merged(self.playbook, patch)))
        (self.path.parent / "shared" / "b.definitions.yaml").write_bytes(data)
        self.check_and_decide()


class Dumps(Target):
    """A schema.sql, as databases' own tools write it."""

    def __init__(self, folder):
        query = "-- catalog_id: q\n-- version: 1.0.0\nSELECT * FROM pay WHERE a = :account_id\n"
        patch = rules("q.n > 1", baseline_catalog_refs=["q@1.0.0"])
        self.path = write_project(folder, patch, {"catalog/q.sql": query})

    def seeds(self):
        tables = [
            "CREATE TABLE public.pay (a text CHECK (a IN ('x', 'y')), n integer, t timestamptz[]);",
            "CREATE TABLE `pay` (`a` enum('x','y'), `n` int unsigned, KEY k (`a`)) ENGINE=InnoDB;",
            "CREATE TABLE pay (a LowCardinality(String), n Nullable(UInt8)) ENGINE = Log;",
            "CREATE TABLE b (a text, m int); CREATE VIEW pay AS SELECT a, m + 1 AS n FROM b;",
            "CREATE TYPE st AS ENUM ('x'); CREATE TABLE b (a st);"
            "CREATE TABLE pay (n int) INHERITS (b);",
        ]
        after = [
            "ALTER TABLE ONLY pay ADD COLUMN z int, DROP COLUMN t; ALTER TABLE pay RENAME z TO y;",
            "CREATE FUNCTION f() RETURNS int AS $_$ SELECT 1; $_$;\n\\unrestrict abc\n",
            "COPY pay (a) FROM stdin;\nit's; /*\n\\.\n",
            "DELIMITER $$\nCREATE PROCEDURE p() BEGIN SELECT 1; END$$\nDELIMITER ;\n",
            "/*!40101 SET x = 1 */; CREATE DOMAIN d AS int; CREATE TABLE c (LIKE pay);",
        ]
        return [f"{table}\n{rest}" for table in tables for rest in after]

    def run(self, data):
        dialect = ("postgres", "mysql", "clickhouse", "sqlite", "duckdb")[len(data) % 5]
        (self.path.parent / "playbookc.toml").write_text(f'dialect = "{dialect}"\n')
        (self.path.parent / "catalog" / "schema.sql").write_bytes(data)
        check(self.path)


def mutate_json(chance, data):
    """Change one value, or return None if `data` has too few."""
    with suppress(ValueError, RecursionError):
        if isinstance(content := json.loads(data), dict):
            return json.dumps(mutate_data(chance, content)).encode()
    return None
