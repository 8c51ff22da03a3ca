"""Holds the playbooks that are being served, and replaces them without losing a request."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from starlette.types import ASGIApp, Receive, Scope, Send

from playbook_runtime import Bundle, PlaybookError, open_audit
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.queues import RUN_SHARE
from playbook_runtime.errors import visible
from playbook_runtime.recursion import room_to_recurse
from playbookc.operate.service.access import Access
from playbookc.operate.service.app import create_app
from playbookc.operate.service.decisions import Decisions
from playbookc.operate.service.guard import Guard
from playbookc.operate.service.loading import Load, Options, Served, describe_fault
from playbookc.operate.service.log import Log
from playbookc.operate.service.metrics import Metrics
from playbookc.operate.service.readiness import Readiness
from playbookc.operate.service.sessions import StoredSessions
from playbookc.operate.service.shadow import Shadow
from playbookc.operate.trail.lookup import Plans
from playbookc.project.services import Services
from playbookc.project.versions import reused_versions

_log = logging.getLogger(__name__)
_Warn = Callable[[str], None]


@dataclass(eq=False)
class _Loaded:
    """The playbooks of one load, with the connections and the application that are theirs."""

    services: Services
    bundles: list[Bundle]
    app: ASGIApp
    requests: int = 0
    closing: threading.Lock = field(default_factory=threading.Lock)


class Service(ExitStack):
    """The audit store, the tokens and the counts last for as long as this does."""

    def __init__(self, options: Options, services: Services, access: Access) -> None:
        super().__init__()
        self._options, self._first = options, services
        self.access = access
        self.metrics = Metrics()
        self._guard = Guard(access, options.max_concurrent, self.metrics)
        self.log = self.enter_context(closing(Log(self.metrics.lost_line)))
        self._audit: SqlAudit | None = None
        self._loaded: list[_Loaded] = []  # the last is serving, and any others are finishing
        self._lock = threading.Lock()

    def start(self, served: Served, candidates: list[Bundle], warn: _Warn) -> None:
        """Load for the first time. Any fault is raised."""
        self._install(self._first, served, candidates, warn)
        if self._audit is None:
            warn("decisions are not stored; give --audit to keep them")
            if candidates:
                warn("with no --audit, only /metrics shows how a candidate does")
        self.callback(self._close_loaded)

    @room_to_recurse()
    def reload(self, load: Load) -> None:
        """Serve what was read again. After any fault, the old playbooks go on serving."""
        old, (settings, tokens, served, candidates, problem, _) = self._loaded[-1], load
        self.access.replace(tokens)  # even so, as no fault may keep a withdrawn token in use
        if served is not None:
            services = Services(self._options.paths[0], self._options.flags, settings)
            if services.audit_location != self._first.audit_location:
                log_warning("the setting `audit` has changed, which takes a restart")
            try:
                self._install(services, served, candidates, log_warning)
            except Exception as error:
                served, problem = None, describe_fault(error)
        if served is None:
            self.metrics.reloaded(False)
            _log.error("not reloaded, so the old playbooks still serve: %s", problem)
            return
        self.metrics.reloaded(True)
        names = (f"{bundle.plan.id} {bundle.plan.version}" for bundle in served.bundles)
        _log.info("reloaded: %s", ", ".join(names))
        threading.Thread(target=self._retire, args=(old,), daemon=True).start()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a request with the application that is serving, which stays open till then."""
        with self._lock:
            loaded = self._loaded[-1]
            loaded.requests += 1
        try:
            await loaded.app(scope, receive, send)
        finally:
            with self._lock:
                loaded.requests -= 1

    def _install(
        self, services: Services, served: Served, candidates: list[Bundle], warn: _Warn
    ) -> None:
        bundles, (*_, timeout, limit) = served.bundles, self._options
        try:
            evidence, model = services.evidence(), services.model()
            if not self._loaded and services.audit_location is not None:
                self._audit = self.enter_context(open_audit(services.audit_location))
            audit, shadow = self._audit, None
            runners = [services.runner(bundle, evidence, model, audit=audit) for bundle in bundles]
            self._warn_of_versions(bundles, candidates, warn)
            for warning in services.role_warnings():
                warn(warning)
            if candidates:
                shadow = Shadow(candidates, services, audit, self.metrics, timeout * RUN_SHARE)
                services.callback(shadow.close)
            decisions = Decisions(
                runners, served.queues, shadow, timeout=timeout, max_concurrent=limit,
                metrics=self.metrics, log=self.log,
            )  # fmt: skip
            readiness = Readiness(bundles, evidence, audit)
            sessions = StoredSessions(audit, timeout, limit)
            app = create_app(decisions, sessions, readiness, self._guard)
        except BaseException:
            services.close()
            raise
        self.metrics.serving(bundles)
        with self._lock:
            self._loaded.append(_Loaded(services, bundles, app))

    def _warn_of_versions(self, live: list[Bundle], candidates: list[Bundle], warn: _Warn) -> None:
        earlier = list(self._loaded[-1].bundles) if self._loaded else []
        for name in {each.plan.id for each in earlier} - {bundle.plan.id for bundle in live}:
            warn(f"`{name}` is no longer served")
        try:
            earlier += Plans(self._audit).every() if self._audit else ()
        except PlaybookError as error:
            warn(f"the versions were not checked against the audit store: {error}")
        for warning in reused_versions(live, earlier) + reused_versions(candidates, live):
            warn(warning)

    def _retire(self, old: _Loaded) -> None:
        while old.requests:
            time.sleep(0.05)
        with old.closing:
            old.services.close()
        with self._lock:
            self._loaded.remove(old)

    def _close_loaded(self) -> None:
        for loaded in list(self._loaded):
            with loaded.closing:
                loaded.services.close()


def log_warning(message: str) -> None:
    """Put a warning in the service's log."""
    _log.warning("%s", visible(message))
