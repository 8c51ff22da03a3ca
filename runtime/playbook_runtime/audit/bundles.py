"""Opens the bundles that records name."""

from functools import lru_cache

from playbook_runtime.audit.record import AuditStore
from playbook_runtime.bundle import Bundle
from playbook_runtime.errors import BundleError, shorten

_REMEMBERED = 64


class StoredBundles:
    """Checks each bundle against its digest, and remembers the last few."""

    def __init__(self, store: AuditStore) -> None:
        self._store = store
        self.open = lru_cache(maxsize=_REMEMBERED)(self._open)

    def _open(self, digest: str) -> Bundle | str:
        """Return the bundle, or else what is wrong with it. A failing store raises AuditError."""
        name = f"its bundle {shorten(digest, 80)}"
        if (data := self._store.bundle(digest)) is None:
            return f"{name} is missing"
        try:
            bundle = Bundle.from_bytes(data)
        except BundleError as error:
            return f"{name} cannot be opened: {str(error).partition('; ')[0]}"
        return (
            bundle if (bundle.digest, bundle.to_bytes()) == (digest, data) else f"{name} was edited"
        )
