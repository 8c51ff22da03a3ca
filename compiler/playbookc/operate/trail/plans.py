"""The playbooks that an audit store holds."""

import threading
from collections.abc import Iterator
from typing import Literal

from playbook_runtime import AuditError, Bundle
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import BUNDLES
from playbook_runtime.audit.bundles import StoredBundles
from playbook_runtime.plan import Plan

Kind = Literal[
    "id", "live rule", "shadow rule", "tag", "rule or tag", "label", "escalating label",
    "input", "stored input", "never stored input",
]  # fmt: skip


class Plans:
    """The playbooks that a store holds, by digest. Threads may share it."""

    def __init__(self, store: SqlAudit) -> None:
        self._store = store
        self._bundles = StoredBundles(store)
        self.damaged: set[str] = set()  # of those that have been asked for
        self._lock = threading.Lock()
        self._named: set[str] = set()
        self._names: dict[Kind, set[str]] = {}

    def of(self, digest: str) -> Plan:
        """Return one, or raise AuditError if it is missing or damaged."""
        if isinstance(bundle := self._bundles.open(digest), str):
            raise AuditError(f"a session cannot be read, as {bundle}; run `playbookc audit verify`")
        return bundle.plan

    def find(self, digest: str) -> Plan | None:
        """Return one, or None if it is missing or damaged. A failing store raises AuditError."""
        if isinstance(bundle := self._bundles.open(digest), str):
            self.damaged.add(digest)
            return None
        self.damaged.discard(digest)
        return bundle.plan

    def names(self, kind: Kind) -> set[str]:
        """Return the names in any of them. Each is opened only once, as there may be thousands."""
        digests = self._digests()
        with self._lock:
            for digest in digests:
                if digest not in self._named and (plan := self.find(digest)):
                    for each, names in _names_in(plan).items():
                        self._names.setdefault(each, set()).update(names)
                    self._named.add(digest)
            return set(self._names.get(kind, ()))

    def every(self) -> Iterator[Bundle]:
        """Yield each that can be opened."""
        for digest in self._digests():
            if isinstance(bundle := self._bundles.open(digest), Bundle):
                yield bundle

    def _digests(self) -> list[str]:
        return [x for (x,) in self._store.rows(f"SELECT digest FROM {BUNDLES} ORDER BY digest")]


def _names_in(plan: Plan) -> dict[Kind, list[str]]:
    return {
        "id": [plan.id],
        "live rule": [rule.id for rule in plan.rules],
        "shadow rule": [rule.id for rule in plan.shadow_rules],
        "tag": [tag.id for tag in plan.tags],
        "rule or tag": [each.id for each in plan.rules + plan.tags],
        "label": [label.id for label in plan.labels],
        "escalating label": [label.id for label in plan.labels if label.review],
        "input": [field.name for field in plan.inputs],
        "stored input": [field.name for field in plan.inputs if not field.never_store],
        "never stored input": [field.name for field in plan.inputs if field.never_store],
    }
