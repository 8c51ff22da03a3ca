"""A bundle: a compiled playbook as canonical JSON, and the evaluators built from it."""

from playbook_runtime.bundle.bundle import Bundle

__all__ = ["Bundle"]
