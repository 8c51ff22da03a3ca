"""What a store or a model of the caller's own may count on."""

import asyncio
import threading
from contextvars import ContextVar

import pytest

from accounts import failed
from model_servers import VERDICT
from playbook_runtime import Queues, Runner

pytestmark = pytest.mark.slow

CASE = {"account_id": "a1"}
TENANT = ContextVar("tenant", default=0)


class ByTenant:
    def fetch(self, request):
        tenant = TENANT.get()
        TENANT.set(-1)  # which must reach no later run on this thread
        return [{"failed": tenant}]


class Awaiting:
    async def fetch(self, request):
        return []


class Yielding:
    async def fetch(self, request):
        yield {}


@pytest.mark.parametrize("way", ["run", "arun", "queue"])
def test_a_store_sees_the_callers_context_variables(bundle, way):
    runner = Runner(bundle, ByTenant())
    queues = Queues({"q": runner})

    async def decide(tenant):
        if tenant:
            TENANT.set(tenant)
        if way == "arun":
            return await runner.arun(CASE)
        return runner.run(CASE) if way == "run" else queues.run_for_job("o", "q", "i", "t", CASE)

    async def decide_all():
        return await asyncio.gather(*map(decide, (1, 2, 3, 0)))

    seen = [result.evidence["logins"][0]["failed"] for result in asyncio.run(decide_all())]
    assert seen == [1, 2, 3, 0]


def test_arun_is_not_capped_by_the_loops_pool(bundle):
    together = threading.Barrier(50)  # the default pool has 32 threads at most

    class Waiting:
        def fetch(self, request):
            together.wait(10)
            return [{"failed": 1}]

    async def decide_all(runner):
        return await asyncio.gather(*(runner.arun(CASE) for _ in range(together.parties)))

    results = asyncio.run(decide_all(Runner(bundle, Waiting())))
    assert [result.evidence["logins"][0]["failed"] for result in results] == [1] * 50


def test_a_model_sees_the_callers_context_variables(bundle):
    seen = []

    class Model:
        def complete(self, request):
            seen.append(TENANT.get())
            return VERDICT

    async def decide():
        TENANT.set(3)
        await Runner(bundle, ByTenant(), Model()).arun(CASE)

    asyncio.run(decide())
    assert set(seen) == {3}


@pytest.mark.parametrize("store", [Awaiting(), Yielding()])
def test_an_async_store_is_refused_at_once(bundle, store):
    with pytest.raises(TypeError, match="should be a plain `def`"):
        Runner(bundle, store)


def test_an_async_store_behind_a_wrapper_fails_its_query_with_the_cause(bundle):
    class Wrapper:
        def fetch(self, request):
            return Awaiting().fetch(request)

    assert "should be a plain `def`" in failed(Runner(bundle, Wrapper()), 1)
