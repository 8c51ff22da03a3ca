"""Checks playbooks and compiles them to bundles."""

from playbook_compiler.diagnostics import CompileError, Diagnostic
from playbook_compiler.pipeline import check_playbook, compile_playbook

__all__ = ["CompileError", "Diagnostic", "check_playbook", "compile_playbook"]
