"""The playbooks that an audit store holds."""

from collections.abc import Iterator

from playbook_runtime import AuditError, Bundle
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import BUNDLES
from playbook_runtime.audit.bundles import StoredBundles
from playbook_runtime.plan import Plan


class Plans:
    """The playbooks that a store holds, by digest."""

    def __init__(self, store: SqlAudit) -> None:
        self._store = store
        self._bundles = StoredBundles(store)

    def of(self, digest: str) -> Plan:
        """Return one, or raise AuditError if it is missing or damaged."""
        if isinstance(bundle := self._bundles.open(digest), str):
            raise AuditError(f"a session cannot be read, as {bundle}; run `playbookc audit verify`")
        return bundle.plan

    def every(self) -> Iterator[Bundle]:
        """Yield each that can be opened."""
        for (digest,) in self._store.rows(f"SELECT digest FROM {BUNDLES} ORDER BY digest"):
            if isinstance(bundle := self._bundles.open(digest), Bundle):
                yield bundle
