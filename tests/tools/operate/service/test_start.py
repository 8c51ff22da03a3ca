import socket
import subprocess
import sys

import pytest

from commands import DATA, ROOT, copy_playbooks, edit, playbookc
from playbookc.operate.service.loading import load_live
from playbookc.project.settings import load_settings
from test_shipped_playbooks import RULES

pytestmark = pytest.mark.slow


def refusal(path, *options, token=None):
    arguments = ["serve", path, "--db", DATA, *options]
    return playbookc(*arguments, status=2, env={"PLAYBOOKC_TOKEN": token}).stderr


def served(path):
    warnings = []
    found = load_live([path], load_settings(path).queues, warnings.append)
    return [bundle.plan.id for bundle in found.bundles], found.queues, warnings


@pytest.fixture
def no_binding(monkeypatch):
    monkeypatch.setattr("playbookc.cli.serve.listen", lambda *_: pytest.fail("it would bind"))


@pytest.mark.parametrize("token", [None, "", " "])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_other_addresses_are_refused_before_binding(no_binding, host, token):
    assert "needs a bearer token" in refusal(ROOT / "playbooks", "--host", host, token=token)


def test_a_token_that_no_header_can_hold(no_binding):
    assert "printable ASCII" in refusal(ROOT / "playbooks", token="sé cret")


def test_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: address already in use" in refusal(ROOT / "playbooks", "--port", port)


def test_without_the_extra():
    script = (
        "import sys; sys.modules.update(fastapi=None, starlette=None, uvicorn=None, "
        "prometheus_client=None); from playbookc.cli import main; main()"
    )
    command = [sys.executable, "-c", script]
    assert "Decide cases over HTTP" in subprocess.check_output([*command, "--help"], text=True)
    done = subprocess.run([*command, "serve"], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[serve]"' in done.stderr


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ('"coment_spam"', "which is no playbook; did you mean `comment_spam`?"),
        ('"gone.playbook.yaml"', "which does not exist"),
        ("3", "the setting `queues.reported_comments` is `3`"),
    ],
)
def test_a_queue_with_an_unknown_playbook(no_binding, tmp_path, target, message):
    project = copy_playbooks(tmp_path)
    edit(project / "playbookc.toml", '"comment_spam"', target)
    assert message in refusal(project)


def test_queues_may_name_paths_and_those_of_other_playbooks_are_left_out(tmp_path):
    project = copy_playbooks(tmp_path)
    playbookc("build", project, "-o", tmp_path / "built")
    edit(project / "playbookc.toml", '"comment_spam"', '"../built/comment_spam.bundle.json"')
    ids, queues, (warning, _) = served(project / "known_hash_match.playbook.yaml")
    assert ids == ["known_hash_match", "comment_spam"]
    assert queues == {"reported_comments": "comment_spam", "hash_matches": "known_hash_match"}
    assert warning.startswith("the queue `account_alerts`")


def test_a_source_and_its_bundle_must_agree(no_binding, tmp_path):
    project = copy_playbooks(tmp_path)
    playbookc("build", project, "-o", project / "built")
    assert served(project)[0] == sorted(RULES)
    edit(project / "comment_spam.playbook.yaml", "version: 1.2.0", "version: 1.2.1")
    assert "are both `comment_spam`, but differ" in refusal(project)


def test_an_empty_folder(no_binding, tmp_path):
    assert "no playbooks in" in refusal(tmp_path)
