"""The audit trail: each session as a record in a hash chain. docs/audit.md describes it."""

from playbook_runtime.audit.opening import open_audit
from playbook_runtime.audit.record import AuditRecord, AuditStore
from playbook_runtime.audit.trail import stored_result

__all__ = ["AuditRecord", "AuditStore", "open_audit", "stored_result"]
