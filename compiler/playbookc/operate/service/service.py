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
from playbookc.operate.service.loading import Configuration, LivePlaybooks, Options, describe_fault
from playbookc.operate.service.log import Log
from playbookc.operate.service.metrics import Metrics
from playbookc.operate.service.readiness import Readiness
from playbookc.operate.service.review.holding import Holding
from playbookc.operate.service.sessions import StoredSessions
from playbookc.operate.service.shadow import Shadow
from playbookc.operate.trail.inbox import Inbox
from playbookc.operate.trail.plans import Plans
from playbookc.project.services import Services, needs_evidence, own_histories, require_audit
from playbookc.project.versions import reused_versions

_log = logging.getLogger(__name__)
_Warn = Callable[[str], None]


@dataclass(eq=False)
class _OpenApp:
    """The application of one configuration, with its playbooks and its open connections."""

    services: Services
    bundles: list[Bundle]
    app: ASGIApp
    requests: int = 0
    closing: threading.Lock = field(default_factory=threading.Lock)


class Service(ExitStack):
    """An ASGI application. Its audit store, tokens and counts go on through each reload."""

    def __init__(self, options: Options, first: Configuration) -> None:
        super().__init__()
        self._options, self._first = options, first
        self._access = Access(options.shared_token, first.tokens, first.had_tokens)
        self._metrics = Metrics()
        self._guard = Guard(self._access, options.max_concurrent, self._metrics)
        self.log = self.enter_context(closing(Log(self._metrics.lost_line)))
        self._audit: SqlAudit | None = None
        self._holding: Holding | None = None
        self._apps: list[_OpenApp] = []  # the last is serving, and any others are finishing
        self._lock = threading.Lock()

    def start(self, warn: _Warn) -> None:
        """Open what the first configuration names. Any fault is raised."""
        first = self._first
        assert first.live is not None
        self._install(self._services_of(first), first.live, first.candidates, warn)
        if self._audit is None:
            warn("decisions are not stored; give --audit to keep them")
            if first.candidates:
                warn("with no --audit, only /metrics shows how a candidate does")
        self.callback(self._close_apps)

    @room_to_recurse()
    def reload(self, new: Configuration) -> None:
        """Serve what was read again. After any fault, the old playbooks go on serving."""
        self._access.replace(new.tokens)  # first, as no fault may keep a withdrawn token in use
        if new.live is None:
            self._not_reloaded(new.problem)
            return
        old, services = self._apps[-1], self._services_of(new)
        if services.audit_location != self._services_of(self._first).audit_location:
            log_warning("the setting `audit` has changed, which takes a restart")
        try:
            self._install(services, new.live, new.candidates, log_warning)
        except Exception as error:
            self._not_reloaded(describe_fault(error))
            return
        self._metrics.reloaded(True)
        names = (f"{bundle.plan.id} {bundle.plan.version}" for bundle in new.live.bundles)
        _log.info("reloaded: %s", ", ".join(names))
        threading.Thread(target=self._retire, args=(old,), daemon=True).start()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a request with the application that is serving, which stays open till then."""
        with self._lock:
            opened = self._apps[-1]
            opened.requests += 1
        try:
            await opened.app(scope, receive, send)
        finally:
            with self._lock:
                opened.requests -= 1

    def _not_reloaded(self, problem: str) -> None:
        self._metrics.reloaded(False)
        _log.error("not reloaded, so the old playbooks still serve: %s", problem)

    def _services_of(self, configuration: Configuration) -> Services:
        return Services(self._options.paths[0], self._options.flags, configuration.settings)

    def _install(
        self, services: Services, live: LivePlaybooks, candidates: list[Bundle], warn: _Warn
    ) -> None:
        bundles, timeout, limit = live.bundles, self._options.timeout, self._options.max_concurrent
        try:
            # The audit store is opened once, so a reload cannot bring one.
            has_audit = (self._audit if self._apps else services.audit_location) is not None
            for bundle in bundles:
                require_audit(bundle.plan, has_audit)
            evidence, model = services.evidence_for(*bundles, on_down=warn), services.model()
            if not self._apps and services.audit_location is not None:
                self._audit = self.enter_context(open_audit(services.audit_location))
                self._holding = Holding(Inbox(self._audit, Plans(self._audit)), timeout, limit)
            audit, shadow = self._audit, None
            candidates = self._fit_for_shadow(candidates, warn)
            runners = [services.runner(bundle, evidence, model, audit=audit) for bundle in bundles]
            self._warn_of_versions(bundles, candidates, warn)
            for warning in services.failing_queries(evidence, *bundles):
                warn(warning)
            for warning in (
                services.role_warnings() if needs_evidence(*bundles, *candidates) else ()
            ):
                warn(warning)
            if candidates:
                in_use = self._services_of(self._first).audit_location  # whatever a reload says
                shadow = Shadow(
                    candidates, services, audit, in_use, self._metrics, timeout * RUN_SHARE
                )
                services.callback(shadow.close)
            decisions = Decisions(
                runners, live.queues, shadow, timeout=timeout, max_concurrent=limit,
                metrics=self._metrics, log=self.log,
                has_model_or_audit=model is not None or audit is not None,
            )  # fmt: skip
            readiness = Readiness(services.vital_queries(*bundles), evidence, audit)
            sessions = StoredSessions(audit, timeout, limit)
            app = create_app(decisions, sessions, self._holding, readiness, self._guard)
        except BaseException:
            services.close()
            raise
        self._metrics.serving(bundles)
        if self._holding is not None:
            self._holding.inbox.hold = services.settings.hold
        with self._lock:
            self._apps.append(_OpenApp(services, bundles, app))

    def _fit_for_shadow(self, candidates: list[Bundle], warn: _Warn) -> list[Bundle]:
        try:
            for bundle in candidates:
                require_audit(bundle.plan, self._audit is not None)
                if self._audit is not None and own_histories(bundle.plan):
                    self._audit.prepare_for_decisions()  # as the candidates' process only reads
        except PlaybookError as error:
            if not self._apps:
                raise
            warn(f"nothing is in shadow now: {error}")  # it must not hold up a live change
            return []
        return candidates

    def _warn_of_versions(self, live: list[Bundle], candidates: list[Bundle], warn: _Warn) -> None:
        earlier = list(self._apps[-1].bundles) if self._apps else []
        for name in {each.plan.id for each in earlier} - {bundle.plan.id for bundle in live}:
            warn(f"`{name}` is no longer served")
        try:
            if self._audit is not None:
                earlier += Plans(self._audit).every()
        except PlaybookError as error:
            warn(f"the versions were not checked against the audit store: {error}")
        for warning in reused_versions(live, earlier) + reused_versions(candidates, live):
            warn(warning)

    def _retire(self, old: _OpenApp) -> None:
        while old.requests:
            time.sleep(0.05)
        with old.closing:
            old.services.close()
        with self._lock:
            self._apps.remove(old)

    def _close_apps(self) -> None:
        for opened in list(self._apps):
            with opened.closing:
                opened.services.close()


def log_warning(message: str) -> None:
    """Put a warning in the service's log."""
    _log.warning("%s", visible(message))
