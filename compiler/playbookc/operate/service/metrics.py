"""Prometheus counts. No label's value comes from a request, so the series are bounded."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from playbook_runtime import Bundle, Result
from playbook_runtime.audit.facts import Facts
from playbook_runtime.run.result import ReviewReason
from playbookc.operate.service.answers import STATUSES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    """The counts of one process, or of all workers. They go on through a reload."""

    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()

        def counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(f"playbookc_{name}", help, labels, registry=registry)

        self._decisions = counter("decisions", "Results returned.", "playbook", "label", "route")
        self._reasons = counter("review_reasons", "Reasons for review.", "playbook", "reason")
        self._errors = counter("errors", "Requests that got an error.", "code")
        self._seconds = Histogram(
            "playbookc_run_seconds", "Time to decide and store.", ["playbook"],
            buckets=_BUCKETS, registry=registry,
        )  # fmt: skip
        self.in_flight = Gauge(
            "playbookc_in_flight", "Requests in progress.", registry=registry,
            multiprocess_mode="livesum",
        )  # fmt: skip
        by_version = ("playbook", "version")
        self._cases = counter("cases", "Cases decided, without repeats.", *by_version)
        self._hits = counter("rule_hits", "Cases that a rule decided.", *by_version, "rule")
        self._matches = counter("shadow_matches", "Matches of a shadow rule.", *by_version, "rule")
        self._tags = counter("tag_hits", "Cases that got a tag.", *by_version, "tag")
        self._assumed = counter("assumed_rules", "Settled by on_failure.", *by_version, "rule")
        self._failed = counter("query_failures", "Runs that failed.", *by_version, "query")
        self._empty = counter("query_empty", "Runs that found nothing.", *by_version, "query")
        self._shadow = counter("shadow_cases", "Cases for a candidate.", *by_version, "result")
        self._reloads = counter("reloads", "Reloads on SIGHUP.", "result")
        self._lost = counter("log_lines_lost", "Lines that standard error had no room for.")
        self._serving = Gauge(
            "playbookc_playbook_info", "The playbooks being served.", [*by_version, "bundle"],
            registry=registry, multiprocess_mode="livemax",
        )  # fmt: skip
        self._stale = Gauge(
            "playbookc_reload_failed", "1 if the last one did.", registry=registry,
            multiprocess_mode="livemax",
        )  # fmt: skip
        self._served: list[Gauge] = []
        # The library takes longer to find a series than to count in it.
        self._counter, self._histogram = cache(Counter.labels), cache(self._seconds.labels)
        # A series that first appears at 1 shows no increase, so an alert would miss that event.
        for code in STATUSES:
            self._errors.labels(code)
        for result in ("done", "failed"):
            self._reloads.labels(result)

    def serving(self, bundles: Sequence[Bundle]) -> None:
        """Start the series of these playbooks at 0, and name them as the ones being served."""
        for each in self._served:  # a series that workers share cannot be removed
            each.set(0)
        self._served = []
        for bundle in bundles:
            plan, name = bundle.plan, (bundle.plan.id, bundle.plan.version)
            self._served.append(self._serving.labels(*name, bundle.digest))
            self._served[-1].set(1)
            self._cases.labels(*name)
            for reason in get_args(ReviewReason):
                self._reasons.labels(plan.id, reason)
            for label in plan.labels:
                for route in ("auto", "review"):
                    self._decisions.labels(plan.id, label.id, route)
            may_be_assumed = [x for x in plan.rules + plan.tags if x.on_failure != "review"]
            for counts, rules in [
                (self._hits, plan.rules), (self._matches, plan.shadow_rules),
                (self._tags, plan.tags), (self._assumed, may_be_assumed),
            ]:  # fmt: skip
                for rule in rules:
                    counts.labels(*name, rule.id)
            for query in plan.queries:
                self._failed.labels(*name, query.id)
                self._empty.labels(*name, query.id)

    def decided(self, result: Result, facts: Facts, seconds: float) -> None:
        """Count a result."""
        self._counter(self._decisions, result.playbook_id, result.label, result.route).inc()
        for reason in result.review_reasons:
            self._counter(self._reasons, result.playbook_id, reason).inc()
        self._histogram(result.playbook_id).observe(seconds)
        if result.repeated:
            return
        name = result.playbook_id, result.playbook_version
        self._counter(self._cases, *name).inc()
        for counts, ids in [
            (self._hits, [facts.rule] if facts.rule else []), (self._matches, facts.shadow),
            (self._failed, facts.failed), (self._empty, facts.empty),
            (self._tags, result.tags), (self._assumed, result.assumed_rules),
        ]:  # fmt: skip
            for id in ids:
                self._counter(counts, *name, id).inc()

    def shadowed(self, playbook: str, version: str, result: str, cases: int = 1) -> None:
        """Count cases that were meant for a candidate."""
        self._shadow.labels(playbook, version, result).inc(cases)

    def reloaded(self, done: bool) -> None:
        """Count a reload."""
        self._reloads.labels("done" if done else "failed").inc()
        self._stale.set(not done)

    def lost_line(self) -> None:
        """Count a line of the log that was dropped."""
        self._lost.inc()

    def refused(self, code: str) -> None:
        """Count an error."""
        self._errors.labels(code).inc()

    def collect(self) -> Iterator[Metric]:
        """Yield every metric, without the playbooks that are no longer served."""
        source: Collector = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # there are several workers
            source = MultiProcessCollector(None)  # type: ignore[no-untyped-call]
        for metric in source.collect():
            if metric.name == "playbookc_playbook_info":
                metric.samples = [sample for sample in metric.samples if sample.value]
            yield metric

    def text(self) -> bytes:
        """Return the counts in Prometheus's text format."""
        return generate_latest(self)
