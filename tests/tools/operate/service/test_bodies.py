import asyncio

import pytest
from fastapi import Request

from playbookc.operate.service import bodies
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.messages import RunRequest

pytestmark = pytest.mark.slow


async def never():
    await asyncio.Event().wait()


async def hang_up():
    return {"type": "http.disconnect"}


@pytest.mark.parametrize("receive", [never, hang_up])
def test_a_body_that_does_not_arrive_gives_up_its_place(monkeypatch, receive):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.01)
    request = Request({"type": "http", "headers": []}, receive)
    with pytest.raises(RefusalError) as raised:
        asyncio.run(bodies.read_body(request, RunRequest))
    assert raised.value.response().status_code == 408
