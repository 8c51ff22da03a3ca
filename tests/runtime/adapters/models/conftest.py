from contextlib import ExitStack

import pytest

from model_servers import ModelServer
from playbook_runtime.adapters.models import keys, retries
from playbook_runtime.adapters.models.opening import open_model


@pytest.fixture(autouse=True)
def _no_keys_and_no_waiting(monkeypatch):
    for variable in keys.KEYS:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(retries, "FIRST_BACKOFF", 0.001)


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture
def serve():
    """Starts a server with these answers, and returns a model that talks to it, and the server."""
    with ExitStack() as stack:

        def start(provider, *answers, name="m", path="", **settings):
            server = stack.enter_context(ModelServer(*answers))
            model = open_model(f"{provider}:{name}", base_url=server.url + path, **settings)
            return stack.enter_context(model), server

        yield start
