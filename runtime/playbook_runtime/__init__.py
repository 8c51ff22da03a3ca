"""Runs compiled playbooks. Names are imported on first use, which keeps start-up short."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.driver import Driver as Driver
    from playbook_runtime.adapters.databases.drivers import open_audit as open_audit
    from playbook_runtime.adapters.databases.drivers import open_evidence as open_evidence
    from playbook_runtime.adapters.databases.sources import open_sources as open_sources
    from playbook_runtime.adapters.models.opening import open_model as open_model
    from playbook_runtime.adapters.models.scripted import ScriptedModel as ScriptedModel
    from playbook_runtime.adapters.queues import Failure as Failure
    from playbook_runtime.adapters.queues import Queues as Queues
    from playbook_runtime.audit import AuditRecord as AuditRecord
    from playbook_runtime.audit import AuditStore as AuditStore
    from playbook_runtime.bundle import Bundle as Bundle
    from playbook_runtime.errors import AuditError as AuditError
    from playbook_runtime.errors import BundleError as BundleError
    from playbook_runtime.errors import EvidenceError as EvidenceError
    from playbook_runtime.errors import InputError as InputError
    from playbook_runtime.errors import ModelError as ModelError
    from playbook_runtime.errors import PlaybookError as PlaybookError
    from playbook_runtime.errors import SessionConflictError as SessionConflictError
    from playbook_runtime.protocols import EvidenceRequest as EvidenceRequest
    from playbook_runtime.protocols import EvidenceStore as EvidenceStore
    from playbook_runtime.protocols import Model as Model
    from playbook_runtime.protocols import ModelReply as ModelReply
    from playbook_runtime.protocols import ModelRequest as ModelRequest
    from playbook_runtime.run.recorded import RecordedEvidence as RecordedEvidence
    from playbook_runtime.run.result import Result as Result
    from playbook_runtime.run.stores import Store as Store
    from playbook_runtime.runner import Runner as Runner

_HOMES = {
    "AuditError": "errors",
    "AuditRecord": "audit",
    "AuditStore": "audit",
    "Bundle": "bundle",
    "BundleError": "errors",
    "Driver": "adapters.databases.driver",
    "EvidenceError": "errors",
    "EvidenceRequest": "protocols",
    "EvidenceStore": "protocols",
    "Failure": "adapters.queues",
    "InputError": "errors",
    "Model": "protocols",
    "ModelError": "errors",
    "ModelReply": "protocols",
    "ModelRequest": "protocols",
    "PlaybookError": "errors",
    "Queues": "adapters.queues",
    "RecordedEvidence": "run.recorded",
    "Result": "run.result",
    "Runner": "runner",
    "ScriptedModel": "adapters.models.scripted",
    "SessionConflictError": "errors",
    "Store": "run.stores",
    "open_audit": "adapters.databases.drivers",
    "open_evidence": "adapters.databases.drivers",
    "open_sources": "adapters.databases.sources",
    "open_model": "adapters.models.opening",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value
