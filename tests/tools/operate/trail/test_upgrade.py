"""Stores of release 0.1.0, with that release's own code still writing to them."""

import os
import subprocess
import sys

import pytest

from commands import ROOT, as_json, playbookc
from playbook_runtime import RecordedEvidence, Runner, open_audit
from projects import write_project

pytestmark = pytest.mark.slow

RELEASE = "593bf76"
BUILD = """
import sys
from playbook_compiler import compile_playbook
compile_playbook(sys.argv[1]).save(sys.argv[2])
"""
KILLED_WHILE_INDEXING = """
import os, sys
from playbook_runtime.adapters.databases.audit import chain
from playbookc.cli import cli
extend = chain.extend_index
chain.extend_index = lambda *given: (extend(*given), os.kill(os.getpid(), 9))
cli(["audit", "index", "--audit", sys.argv[1]])
"""


@pytest.fixture(scope="module")
def old_writer(tmp_path_factory):
    """Starts a writer of the release. It begins when it is sent a line."""
    folder = tmp_path_factory.mktemp("release")
    packages = ("runtime", "compiler", "grammar")
    archive = subprocess.run(["git", "archive", RELEASE, *packages], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the release is not in this clone's history")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(str(folder / each) for each in packages)}
    # By the release's own compiler, as its runtime cannot read today's bundles.
    build = [sys.executable, "-c", BUILD, write_project(folder / "project"), folder / "bundle.json"]
    subprocess.run(build, env=env, check=True)
    program = [sys.executable, ROOT / "tests" / "audit_writer.py", folder / "bundle.json"]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    return lambda *given: subprocess.Popen([*program, *map(str, given)], env=env, **pipes)


def written_by(process):
    lines = process.communicate(None if process.stdin.closed else b"\n")[0].decode().splitlines()
    assert process.returncode == 0
    return [line.split()[0] for line in lines if line != "ready"]


def side_tables(location, connect):
    listing = (
        "SELECT tablename FROM pg_tables" if "://" in location else "SELECT name FROM sqlite_master"
    )
    with connect(location) as connection:
        names = {name for (name,) in connection.execute(listing)}
    return sum(f"playbook_audit_{x}" in names for x in ("index", "keys", "shadow", "sign_ins"))


def test_the_release_goes_on_writing_through_a_killed_upgrade(
    location, old_writer, connect, bundle
):
    audit = ("--audit", location)
    sessions = set(written_by(old_writer(location, "before", 20)))
    assert len(as_json("audit", "list", "--rule", "r", *audit)["sessions"]) == 20
    assert side_tables(location, connect) == 0  # reading changes nothing

    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_INDEXING, location])
    assert (killed.returncode, side_tables(location, connect)) == (-9, 0)

    # Its output is not read yet, so it cannot finish until the pipe is drained below.
    replica = old_writer(location, "during-" + "x" * 180, 500)
    replica.stdin.write(b"\n"), replica.stdin.flush()
    with open_audit(location, timeout=60) as store:
        while store.find("shared-24") is None:
            assert replica.poll() is None
        runner = Runner(bundle, RecordedEvidence({"logins": [{"failed": 12}]}), audit=store)
        sessions |= {runner.run({"account_id": "a1"}).session_id for _ in range(70)}
    playbookc("audit", "resolve", "before-0", "--label=ALLOW", "--by=kim", *audit)
    playbookc("audit", "erase", "before-1", "--reason=asked", "--by=dpo", *audit)
    assert replica.poll() is None
    sessions |= set(written_by(replica))

    assert side_tables(location, connect) == 4
    found = as_json("audit", "list", "--input", "account_id=a1", *audit)["sessions"]
    assert {each["session_id"] for each in found} == sessions - {"before-1"}
    assert as_json("audit", "verify", *audit)["erased"] == 1
    assert as_json("audit", "replay", *audit)["same"] == len(found)
    again = old_writer(location, "before", 2)
    assert b"before-1" not in again.communicate(b"\n")[0] and again.returncode == 1


def test_a_role_that_only_inserts_works_before_and_after(
    postgres_server, old_writer, connect, fill
):
    owner = postgres_server.create_database()
    written_by(old_writer(owner, "old", 3))
    with connect(owner) as connection:
        connection.execute(
            "CREATE ROLE replica LOGIN PASSWORD 'x';"
            "GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO replica"
        )
    limited = f"postgresql://replica:x@{owner.rpartition('@')[2]}"
    fill(limited, 2)
    assert len(as_json("audit", "list", "--rule=r", "--audit", limited)["sessions"]) == 5
    assert "have the owner" in playbookc("audit", "index", "--audit", limited, status=2).stderr
    playbookc("audit", "index", "--audit", owner)
    fill(limited, 4)
    assert as_json("audit", "index", "--audit", limited) == {"indexed": 7}
    said = playbookc("audit", "erase", "s1", "--reason=x", "--audit", limited, status=2).stderr
    assert "only the owner" in said
