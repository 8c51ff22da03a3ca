"""What a caller is told when a request's work hangs or raises."""

import asyncio
import threading

import pytest

from playbook_runtime import AuditError, InputError
from playbookc.operate.service.answers import refusal_for
from playbookc.operate.service.calls import Calls

pytestmark = pytest.mark.slow


def refusal_of(calls, work):
    with pytest.raises(Exception) as raised:
        asyncio.run(calls.call(work))
    return refusal_for(raised.value)


def test_work_that_is_abandoned_keeps_its_place():
    calls, released = Calls(1, 0.01), threading.Event()
    refusals = [refusal_of(calls, released.wait) for _ in range(2)]
    released.set()
    assert [(each.status, each.code) for each in refusals] == [(503, "timeout"), (503, "busy")]


@pytest.mark.parametrize(
    ("error", "status", "code"),
    [
        (InputError("private", "is required"), 422, "bad_input"),
        (AuditError("private"), 503, "audit_unavailable"),
        (TimeoutError("private"), 500, "internal"),
        (SystemExit("private"), 500, "internal"),
    ],
)
def test_only_the_log_has_the_cause_of_a_fault_of_the_service(caplog, error, status, code):
    def fail():
        raise error

    refusal = refusal_of(Calls(1, 60), fail)
    assert (refusal.status, refusal.code) == (status, code)
    assert ("private" in str(refusal), "private" in caplog.text) == (status < 500, status >= 500)
