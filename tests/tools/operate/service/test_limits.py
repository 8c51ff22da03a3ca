"""A limit on a playbook's own decisions, held by real servers."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from own_decisions import PLAYBOOK, USUAL

pytestmark = pytest.mark.slow


@pytest.fixture
def playbook(tmp_path):
    path = tmp_path / "payments.playbook.yaml"
    path.write_text(PLAYBOOK.format(**USUAL))
    return path


def fifty_at_once(*servers):
    def pay(number):
        body = {"event": {"customer": "ann"}}
        answer = servers[number % len(servers)].post("/v1/playbooks/payments/runs", json=body)
        assert answer.status_code == 200, answer.text
        return answer.json()["label"], answer.json()["route"]

    with ThreadPoolExecutor(50) as pool:
        return Counter(pool.map(pay, range(50)))


def test_five_pass_with_two_workers_on_sqlite(start, playbook, tmp_path):
    server = start("--workers", 2, "--audit", tmp_path / "audit.db", path=playbook)
    assert fifty_at_once(server) == {("APPROVE", "auto"): 5, ("DECLINE", "auto"): 45}


def test_five_pass_with_two_replicas_on_postgresql(start, playbook, postgres_server):
    audit = postgres_server.create_database()
    replicas = [start("--audit", audit, path=playbook) for _ in range(2)]
    assert fifty_at_once(*replicas) == {("APPROVE", "auto"): 5, ("DECLINE", "auto"): 45}
