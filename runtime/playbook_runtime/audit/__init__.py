"""The audit trail: each session as a record in a hash chain. docs/audit.md describes it."""

from playbook_runtime.audit.record import AuditRecord, AuditStore

__all__ = ["AuditRecord", "AuditStore"]
