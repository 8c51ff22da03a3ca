"""The routes, and their OpenAPI description."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, TypeVar, cast

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Send
from starlette.types import Scope as Connection

from playbook_runtime.errors import shorten
from playbook_runtime.plan import Plan
from playbookc.operate.service import messages
from playbookc.operate.service.access import Caller
from playbookc.operate.service.answers import STATUSES, RefusalError, answer
from playbookc.operate.service.bodies import parse_body, read_body, receive_body
from playbookc.operate.service.decisions import Decisions
from playbookc.operate.service.guard import Guard
from playbookc.operate.service.metrics import CONTENT_TYPE
from playbookc.operate.service.readiness import Readiness
from playbookc.operate.service.review.holding import Holding
from playbookc.operate.service.review.routes import add_review_pages
from playbookc.operate.service.schemas import inputs_schema, run_schema
from playbookc.operate.service.sessions import FEED_PARAMETERS, PARAMETERS, StoredSessions
from playbookc.project.tokens import Scope
from playbookc.reports.result_model import Result

_Case = TypeVar("_Case", messages.RunRequest, messages.JobRequest)
# Newer versions of FastAPI would send spans of their own, with the query of each URL in them.
_NO_TELEMETRY: dict[str, Any] = {
    "telemetry": dict.fromkeys(("auto_configure", "tracing", "metrics", "logs"), False)
}


def create_app(
    decisions: Decisions,
    sessions: StoredSessions,
    holding: Holding | None,
    readiness: Readiness,
    guard: Guard,
) -> ASGIApp:
    """Make the ASGI application of one set of playbooks."""
    # FastAPI's own documentation pages load scripts from a CDN.
    app = FastAPI(
        title="playbookc", version=version("playbookc"), docs_url=None, redoc_url=None,
        redirect_slashes=False, generate_unique_id_function=lambda route: route.name,
        **_NO_TELEMETRY,
    )  # fmt: skip
    app.add_middleware(guard.around)
    listing = {
        "playbooks": [_describe(decisions, name).model_dump() for name in sorted(decisions.runners)]
    }

    @app.get("/health", response_model=messages.Health, openapi_extra={"security": []})
    async def health() -> Response:
        """Say that the process is answering. No database is asked."""
        return answer({"status": "ok"})

    @app.get(
        "/ready", response_model=messages.Health, responses=_errors(503),
        openapi_extra={"security": []},
    )  # fmt: skip
    async def ready() -> Response:
        """Say that the databases answer, and that a decision can be stored."""
        await readiness.check()
        return answer({"status": "ok"})

    runs = [_add_run(app, decisions, runner.bundle.plan) for runner in decisions.runners.values()]

    @app.post("/v1/playbooks/{playbook_id}/runs", include_in_schema=False)
    async def run_unknown(playbook_id: str, request: Request) -> Response:
        _caller(request, "decide")
        message = f"there is no playbook {shorten(playbook_id)}; /v1/playbooks lists the ids"
        raise RefusalError("not_found", message)

    @app.post(
        "/v1/queues/{queue_id:path}/jobs", **_posting(messages.JobRequest.model_json_schema())
    )
    async def run_job(queue_id: str, request: Request) -> Response:
        """Decide an item with its queue's playbook."""
        body, size = await _read_case(request, messages.JobRequest)
        return await decisions.job(queue_id, body, size)

    _add_sessions(app, sessions)
    add_review_pages(app, sessions, holding, guard)

    @app.get("/v1/playbooks", response_model=messages.Playbooks, responses=_errors(401, 403, 503))
    async def list_playbooks(request: Request) -> Response:
        """List the playbooks, with their inputs, labels and queues."""
        _caller(request, "decide", "read")
        return answer(listing)

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics(request: Request) -> Response:
        """Give the counts of all workers to Prometheus."""
        _caller(request, "metrics")
        return Response(decisions.metrics.text(), media_type=CONTENT_TYPE)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        code = "method_not_allowed" if error.status_code == 405 else "not_found"
        route = shorten(f"{request.method} {request.scope['path']}")
        allowed = (error.headers or {}).get("Allow")
        advice = f"use {allowed}" if allowed else "see /openapi.json"
        refusal = RefusalError(code, f"there is no route {route}; {advice}")
        refusal.headers.update(error.headers or {})
        raise refusal

    document = app.openapi()  # FastAPI keeps this object, and serves it
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{}, {"token": []}] if guard.access.is_open else [{"token": []}]
    return _with_short_cuts(app, {route.path: route for route in runs}, guard)


def _with_short_cuts(app: ASGIApp, posts: Mapping[str, Route], guard: Guard) -> ASGIApp:
    """Take these routes past FastAPI's search and layers, which cost more than a quick run."""

    @guard.around
    async def directly(scope: Connection, receive: Receive, send: Send) -> None:
        route = scope["route"] = posts[scope["path"]]
        response = await route.endpoint(Request(scope, receive))
        await response(scope, receive, send)

    async def choose(scope: Connection, receive: Receive, send: Send) -> None:
        is_direct = scope["method"] == "POST" and scope["path"] in posts
        await (directly if is_direct else app)(scope, receive, send)

    return choose


def _add_run(app: FastAPI, decisions: Decisions, plan: Plan) -> Route:
    # A route for each playbook, so that a generated client knows its inputs.
    @app.post(
        f"/v1/playbooks/{plan.id}/runs",
        name=f"run_playbook_{plan.id}",
        summary=f"Run {plan.display_name or plan.id}",
        description=plan.description,
        **_posting(run_schema(plan)),
    )
    async def run(request: Request) -> Response:
        body, size = await _read_case(request, messages.RunRequest)
        return await decisions.run(plan.id, body, size)

    return cast(Route, app.routes[-1])


def _in_query(described: Mapping[str, str]) -> dict[str, Any]:
    text = {"type": "string"}
    parameters = [
        {"name": name, "in": "query", "description": description}
        | {"schema": {"type": "array", "items": text} if name == "input" else text}
        for name, description in described.items()
    ]
    return {"parameters": parameters}


def _add_sessions(app: FastAPI, sessions: StoredSessions) -> None:
    @app.get(
        "/v1/sessions", response_model=messages.Sessions,
        responses=_errors(401, 403, 404, 422, 500, 503), openapi_extra=_in_query(PARAMETERS),
    )  # fmt: skip
    async def list_sessions(request: Request) -> Response:
        """Find sessions in the audit store, oldest first."""
        _caller(request, "read")
        return answer(await sessions.listed(request.query_params.multi_items()))

    @app.get(
        "/v1/outcomes", response_model=messages.Outcomes,
        responses=_errors(401, 403, 404, 422, 500, 503), openapi_extra=_in_query(FEED_PARAMETERS),
    )  # fmt: skip
    async def list_outcomes(request: Request) -> Response:
        """Read reviewers' answers and corrections, in the order given."""
        _caller(request, "read")
        return answer(await sessions.outcomes(request.query_params.multi_items()))

    @app.get(
        "/v1/sessions/{session_id:path}", response_model=messages.Session,
        responses=_errors(401, 403, 404, 410, 422, 500, 503),
    )  # fmt: skip
    async def get_session(session_id: str, request: Request) -> Response:
        """Fetch a result from the audit store, with the outcome that stands."""
        _caller(request, "read")
        return answer(await sessions.result(session_id))

    @app.post(
        "/v1/sessions/{session_id:path}/outcome",
        **_posting(messages.OutcomeRequest.model_json_schema(), messages.RecordedOutcome),
    )
    async def record_outcome(session_id: str, request: Request) -> Response:
        """Record a reviewer's label. It supersedes any earlier one, and both stay."""
        caller = _caller(request, "review")
        body = await read_body(request, messages.OutcomeRequest)
        return answer(await sessions.resolve(session_id, body, caller))


def _caller(request: Request, *scopes: Scope) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller.needs(*scopes)


async def _read_case(request: Request, model: type[_Case]) -> tuple[_Case, int]:
    caller = _caller(request, "decide")
    data = await receive_body(request)
    body = parse_body(data, model)
    if body.now is not None:
        caller.needs("set-the-clock")
    return body, len(data)


def _describe(decisions: Decisions, playbook_id: str) -> messages.Playbook:
    bundle = decisions.runners[playbook_id].bundle
    plan = bundle.plan
    return messages.Playbook(
        id=plan.id,
        version=plan.version,
        bundle_digest=bundle.digest,
        display_name=plan.display_name,
        description=plan.description,
        inputs=inputs_schema(plan.inputs),
        labels=[label.id for label in plan.labels],
        queues=sorted(queue for queue, target in decisions.queues.items() if target == plan.id),
    )


def _posting(schema: dict[str, Any], model: type = Result) -> dict[str, Any]:
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {
        "response_model": model,
        "responses": _errors(*sorted(set(STATUSES.values()) - {405})),
        "openapi_extra": {"requestBody": body},
    }


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {
            "model": messages.Error,
            "description": ", ".join(code for code in STATUSES if STATUSES[code] == status),
        }
        for status in statuses
    }
