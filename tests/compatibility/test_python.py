"""The names that the manual shows, and the objects that they hand out."""

import asyncio
import inspect
import pickle
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import duckdb
import pytest

import playbook_compiler
import playbook_runtime
import playbookc
from commands import edit
from compatibility.surface import BUNDLE, PROJECT, SOURCE, assert_kept
from playbook_compiler import CompileError, compile_playbook
from playbook_runtime import (
    AuditRecord,
    Bundle,
    EvidenceRequest,
    InputError,
    ModelReply,
    ModelRequest,
    Queues,
    RecordedEvidence,
    Runner,
    ScriptedModel,
    open_audit,
    open_evidence,
    open_model,
)

PACKAGES = (playbook_runtime, playbook_compiler, playbookc)
NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
VERDICT = (PROJECT / "verdict.json").read_text()
INHERITED = {*dir(tuple), *dir(Exception)}


def arguments(function):
    """A signature as source text, without types, `self` or private arguments."""
    kept = []
    for each in inspect.signature(function).parameters.values():
        if each.name == "self" or each.name.startswith("_"):
            continue
        default = tuple(each.default) if isinstance(each.default, tuple) else each.default
        if default is not each.empty:
            try:
                eval(repr(default), {})
            except (SyntaxError, NameError):
                default = "made anew"
        kept.append(each.replace(annotation=each.empty, default=default))
    return str(inspect.Signature(kept))[1:-1]


def members(thing):
    """The attributes and methods of a class or an object."""
    found = {"attributes": []}
    for name in dir(thing):
        if name in ("__enter__", "__exit__"):
            found["attributes"].append(name)
        elif not name.startswith("_") and name not in INHERITED:
            if callable(member := getattr(thing, name)) and inspect.isroutine(member):
                found[f"{name}()"] = arguments(member)
            else:
                found["attributes"].append(name)
    return found


def describe_class(kind):
    found = {"bases": [base.__name__ for base in kind.__mro__[1:-1]]}
    if "Protocol" in found["bases"]:
        return found | members(kind)
    try:
        found["()"] = arguments(kind)
    except ValueError:  # an exception that takes whatever Exception takes
        found["()"] = "*args"
    return found | members(kind)


@pytest.fixture(scope="module")
def bundle():
    return Bundle.load(PROJECT / BUNDLE)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_exported_names(package):
    found = {}
    for name in package.__all__:
        if inspect.isclass(thing := getattr(package, name)):
            found[name] = describe_class(thing)
        elif callable(thing):
            found[f"{name}()"] = arguments(thing)
    assert_kept("python", package.__name__, found)


def test_what_is_opened(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.sqlite")) as connection:
        connection.execute("CREATE TABLE t (a)")
    duckdb.connect(tmp_path / "a.duckdb").close()
    opened = {
        "folder": open_evidence(PROJECT / "data"),
        "sqlite": open_evidence(f"sqlite:///{tmp_path}/a.sqlite"),
        "duckdb": open_evidence(f"duckdb:///{tmp_path}/a.duckdb"),
        "audit": open_audit(tmp_path / "audit.db"),
        "openai": open_model("openai:m", base_url="http://127.0.0.1"),  # never called
        "anthropic": open_model("anthropic:m", base_url="http://127.0.0.1"),
        "command": open_model("command:cat"),
    }
    found = {}
    for name, each in opened.items():
        with each as entered:
            found[name] = members(entered)
    assert_kept("python", "opened", found)


@pytest.mark.slow
def test_what_is_opened_on_postgres(postgres_server):
    url = postgres_server.create_database()
    with open_evidence(url) as evidence, open_audit(url) as audit:
        found = {"evidence": members(evidence), "audit": members(audit)}
    assert_kept("python", "opened on postgres", found)


def test_objects(bundle, project):
    model, evidence = ScriptedModel([VERDICT]), RecordedEvidence({})
    runner = Runner(bundle, evidence, model)
    result = asyncio.run(runner.arun({"account_id": "a1"}))
    queues = Queues({"alerts": runner})
    with pytest.raises(InputError) as refused:
        runner.run({})
    edit(project / SOURCE, "logins.failed >= 10", "logins.faild >= 10")
    with pytest.raises(CompileError) as uncompiled:
        compile_playbook(project / SOURCE)
    [diagnostic] = [each for each in uncompiled.value.diagnostics if each.severity == "error"]
    objects = {
        "Bundle": bundle,
        "Runner": runner,
        "Result": result,
        "Result.confidence": result.confidence,
        "Result.exchanges": result.exchanges[0],
        "ScriptedModel": model,
        "RecordedEvidence": evidence,
        "Queues": queues,
        "Failure": queues.try_job("o", "no such queue", "i", "t"),
        "InputError": refused.value,
        "CompileError": uncompiled.value,
        "Diagnostic": diagnostic,
        "Diagnostic.fix": diagnostic.fix,
    }
    assert_kept("python", "objects", {name: members(each) for name, each in objects.items()})
    assert pickle.loads(pickle.dumps(bundle)).digest == bundle.digest


def test_a_store_a_model_and_an_audit_store_of_ones_own(bundle):
    """Each has only the documented methods, and unpacks what it is given."""
    fetched, asked, stored = {}, [], {}

    class Store:
        def fetch(self, request):
            fetched[request.query.id] = request
            return []

    class Model:
        def complete(self, request):
            asked.append(request)
            return ModelReply(VERDICT, 5, 7)

    class Audit:
        def append(self, session_id, bundle, body):
            record = AuditRecord.after(None, session_id, bundle.digest, body)
            return stored.setdefault(session_id, record)

        def find(self, session_id):
            return stored.get(session_id)

        def records(self):
            return stored.values()

        def bundle(self, digest):
            return bundle.to_bytes()

    result = Runner(bundle, Store(), Model(), Audit()).run({"account_id": "a1"}, NOW, "s")
    assert (result.decided_by, stored["s"].is_intact()) == ("model", True)
    assert (result.usage["input_tokens"], result.usage["output_tokens"]) == (5, 7)

    query, parameters, now, timeout, max_rows = request = fetched["payouts"]
    assert isinstance(request, EvidenceRequest)
    assert (query.id, query.version, now, timeout, max_rows) == ("payouts", "1.2.0", NOW, 10, 10**4)
    assert dict(parameters) == {"account_id": "a1", "probe": "nothing", "ceiling": 10}
    columns = [(name, kind) for name, kind in query.columns]
    assert columns == [("amount", "float"), ("ip", "string"), ("day", "date")]
    assert [(column.name, column.type) for column in query.columns] == columns
    assert dict(fetched["marks"].query.columns) == {"given": "any", "held": "any"}
    assert_kept("python", "request.query", members(query))

    [(system, [(role, content)], schema, timeout)] = [request] = asked
    assert isinstance(request, ModelRequest)
    assert "ESCALATE" in system and "a1" in content and "verdict" in schema["properties"]
    assert (role, timeout) == ("user", 120)
    assert (request.messages[0].role, request.messages[0].content) == (role, content)


def test_the_requests_have_exactly_their_fields():
    assert EvidenceRequest._fields == ("query", "parameters", "now", "timeout", "max_rows")
    assert ModelRequest._fields == ("system", "messages", "schema", "timeout")
