"""The compiler's stages, in order:

file -> document with positions -> Playbook model -> syntax trees -> typed Plan -> proofs -> Bundle
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from playbook_compiler.catalog.catalog import Catalog
from playbook_compiler.checker.checker import MAX_RULES, Checked, check
from playbook_compiler.checker.imports import Reader
from playbook_compiler.checker.resolve import RULES
from playbook_compiler.checker.scope import Scope
from playbook_compiler.collector import collector_paused
from playbook_compiler.diagnostics import CompileError, Diagnostic, Report
from playbook_compiler.documents import tree
from playbook_compiler.documents.reader import read_document
from playbook_compiler.documents.validation import Validated
from playbook_compiler.lints import lint
from playbook_compiler.playbook import Playbook
from playbook_compiler.project import Project
from playbook_compiler.prompts.knowledge import load_knowledge
from playbook_compiler.source import Files, Place
from playbook_runtime import Bundle
from playbook_runtime.bundle.verify import verify
from playbook_runtime.errors import BundleError
from playbook_runtime.files import StrPath
from playbook_runtime.plan import Knowledge, Prompt
from playbook_runtime.recursion import room_to_recurse

# Guarantees are part of compiling. Looking for dead rules only gives warnings, and takes longer.
Proofs = Literal["none", "guarantees", "all"]


@dataclass
class Analysis:
    """The result of each stage. A stage is None if a fault stopped the one before it."""

    project: Project
    report: Report
    document: Validated[Playbook] | None = None
    catalog: Catalog | None = None
    checked: Checked | None = None
    knowledge: Knowledge = field(default_factory=Knowledge)
    prompt: Prompt | None = None  # rendered during the check only if the playbook has a template

    @property
    def scope(self) -> Scope | None:
        return self.checked.scope if self.checked else None

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self.report.sorted()

    @room_to_recurse()
    def prove(self, report: Report, proofs: Proofs, cancelled: Callable[[], bool] = bool) -> None:
        """Add what the solver finds to `report`. It needs a playbook with no other errors."""
        if self.document is None or self.checked is None or self.report.has_errors:
            return
        if proofs == "all" or (proofs == "guarantees" and self.document.value.guarantees):
            from playbook_compiler.proofs import diagnostics

            diagnostics.report_guarantees(self.document, self.checked, report)
            if proofs == "all":
                diagnostics.report_dead_rules(self.checked, report, cancelled)

    @room_to_recurse()
    @collector_paused()
    def bundle(self) -> Bundle:
        """Return the compiled playbook, or raise CompileError."""
        if self.document is None or self.checked is None or self.report.has_errors:
            raise CompileError(self.diagnostics)
        from playbook_compiler.prompts.system import render_prompt

        prompt = self.prompt or render_prompt(self.document.value, self.checked, None)
        plan = self.checked.plan._replace(prompt=prompt, knowledge=self.knowledge)
        try:
            verify(plan)
        except ValueError as error:
            raise BundleError(f"a fault in the compiler made a bad plan: {error}") from None
        return Bundle(plan)


@room_to_recurse()
def analyse(
    path: StrPath,
    *,
    unsaved: Mapping[Path, str] | None = None,
    dialect: str | None = None,
    proofs: Proofs = "guarantees",
) -> Analysis:
    """Run every stage that can run. `dialect` overrides the one in `playbookc.toml`."""
    files = Files(unsaved)
    report = Report()
    analysis = Analysis(Project.around(Path(path)), report)
    source = report.read(files, Path(path))
    with collector_paused():
        root = None if source is None else read_document(source, report)
        if root is None or not _is_playbook_shaped(root, report):
            return analysis
        analysis.document = Validated(Playbook, root, report)
        dialect = dialect or analysis.project.dialect(files, report)
        analysis.catalog = Catalog(analysis.project, files, dialect, report)
        reader = Reader(analysis.project, files, report)
        analysis.checked = check(analysis.document, analysis.catalog, reader, report)
        lint(analysis.checked.scope)
    analysis.knowledge = load_knowledge(analysis.document, analysis.project, report)
    if analysis.document.value.prompt_template is not None:
        from playbook_compiler.prompts.system import check_template

        analysis.prompt = check_template(
            analysis.document, analysis.checked, analysis.project, files, report
        )
    analysis.prove(report, proofs)
    return analysis


def check_playbook(path: StrPath, *, unsaved: Mapping[Path, str] | None = None) -> list[Diagnostic]:
    """Return every diagnostic of a playbook. Text in `unsaved` stands in for those files."""
    return analyse(path, unsaved=unsaved, proofs="all").diagnostics


def compile_playbook(path: StrPath) -> Bundle:
    """Compile a playbook, or raise CompileError."""
    return analyse(path).bundle()


def _is_playbook_shaped(root: tree.Node, report: Report) -> bool:
    if not isinstance(root, tree.Mapping):
        empty = root.start == root.end
        report.add(
            "missing-field" if empty else "invalid-value",
            Place(root.source, root.start, root.start + (not empty)),
            "this file is empty" if empty else "this file does not hold keys and values",
            "a playbook needs `use_case_id`, `version`, `labels` and `decision_logic`",
        )
        return False
    rules = root.at(*RULES)
    if isinstance(rules, tree.Sequence) and len(rules.items) > MAX_RULES:
        message = f"there are {len(rules.items):,} rules, past the limit of {MAX_RULES:,}"
        help = "join rules that differ only in a value, with `in` and a list"
        report.add("limit-exceeded", root.key_place(*RULES), message, help)
        return False
    return True
