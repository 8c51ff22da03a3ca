"""Weighs a playbook as it stands against its last commit, for the decision to ship it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from playbook_compiler import CompileError, Diagnostic
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.pipeline import Analysis, analyse
from playbook_compiler.source import Files, UnreadableError
from playbook_runtime import Bundle
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.actions.backtest import backtest
from playbookc.actions.diff import changed_rules, compare_playbooks, only_shadow
from playbookc.actions.listener import Listener
from playbookc.project.document_edits import root_of
from playbookc.project.revisions import committed_text, load_version, why_no_commit
from playbookc.project.rule_edits import rules_of, text_at
from playbookc.project.services import Services
from playbookc.project.workspace import analyse_playbook, files_named
from playbookc.reports.backtest import BacktestReport
from playbookc.reports.figures import counted
from playbookc.reports.shipping import NO_ANSWER, Verdict, verdict_of

Outcome = Literal["proved", "broken", "undecided", "vacuous"]
_OUTCOMES: dict[str, Outcome] = {
    "guarantee-broken": "broken",
    "guarantee-undecided": "undecided",
    "guarantee-vacuous": "vacuous",
}


class Proof(NamedTuple):
    """How a guarantee came out. `help` ends with the case that breaks it."""

    id: str
    description: str
    outcome: Outcome
    message: str = ""
    help: str = ""


class Proofs(NamedTuple):
    """What holds for all cases. `against` says, in a sentence, what the playbook is compared with.

    `differences` is None if there is no older version. `shadows` are new or changed shadow rules.
    `withdrawn` are the older version's guarantees that this one does not make.
    """

    against: str
    guarantees: list[Proof]
    differences: dict[str, Any] | None
    shadows: list[str]
    is_only_shadows: bool
    withdrawn: Sequence[str] = ()
    skips_commit: bool = False  # there is one, but it cannot be compared with
    rules: Sequence[tuple[str, list[str]]] = ()  # that differ, by what became of them


class Earlier(NamedTuple):
    """The texts of a playbook and of what it read, `when` they were noted. For want of a commit."""

    texts: Mapping[Path, str]
    when: str


class _Older(NamedTuple):
    """The version to compare with, a sentence that says which it is, and its commit if any."""

    bundle: Bundle | None
    against: str
    commit: str | None = None


def texts_of(path: Path) -> dict[Path, str]:
    """Return the saved text of a playbook, and of its imports and lists."""
    analysis, texts = analyse(path, proofs="none"), {}
    files = Files()
    for each in (path, *files_named(analysis)):
        with suppress(UnreadableError):  # the checker reports it
            texts[each] = files.read(each).text
    return texts


def prove_change(
    path: Path,
    unsaved: Mapping[Path, str],
    commit: str | None,
    earlier: Earlier,
    listener: Listener,
) -> Proofs:
    """Prove the guarantees, and what can change. Raises CompileError for any other error."""
    analysis = analyse_playbook(path, unsaved, "none")
    bundle = analysis.bundle()
    listener.step("Proving the guarantees")
    guarantees = _guarantees(analysis)
    assert analysis.document is not None
    new, (old, against, used) = bundle.plan, _older(path, unsaved, bundle, commit, earlier)
    if old is None:
        return Proofs(against, guarantees, None, [], False)
    listener.step("Proving what can change")
    differences = compare_playbooks(old.plan, new)
    shadows = [rule.id for rule in only_shadow(new) if rule not in old.plan.shadow_rules]
    is_idle = differences["equivalent"] and all(
        each.startswith("the shadow rule") for each in differences["other_changes"]
    )
    old_root = root_of(path, committed_text(path, used) if used else earlier.texts[path])
    old_ids, new_ids = (
        dict.fromkeys(text_at(each, "rule_id") for each in rules_of(root))
        for root in (old_root, analysis.document.root)
    )
    return Proofs(
        against, guarantees, differences, shadows, bool(shadows and is_idle),
        _withdrawn(old_root, analysis), skips_commit=used != commit,
        rules=[*changed_rules(old.plan, new, old_ids, new_ids).items()],
    )  # fmt: skip


def measure_change(
    path: Path,
    unsaved: Mapping[Path, str],
    commit: str | None,
    earlier: Earlier,
    listener: Listener,
) -> BacktestReport:
    """Backtest the change on the cases in the settings, even if it breaks a guarantee."""
    bundle = analyse_playbook(path, unsaved, "none").bundle()
    old = _older(path, unsaved, bundle, commit, earlier).bundle
    with Services(path) as services:
        if not (cases := services.settings.cases):
            raise PlaybookError("the settings name no past cases")
        return backtest(services, bundle, cases, against=old, listener=listener)


def errors_in(paths: Iterable[Path], unsaved: Mapping[Path, str], listener: Listener) -> list[str]:
    """Return what would stop each of these playbooks from compiling, broken guarantees too."""
    listener.step("Proving the guarantees")
    return [x for path in paths for x in error_lines(analyse_playbook(path, unsaved).diagnostics)]


def error_lines(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """Return a line for each error."""
    errors = [each for each in diagnostics if each.severity == "error"]
    lines = [f"`{Path(x.path).name}`, line {x.line}: {x.message}" for x in errors]
    return [line.replace("on the case below", "on some case") for line in lines]


def overall_verdict(
    proofs: Proofs,
    summary: BacktestReport | None,
    failed_tests: int = 0,
    unknown: str = "",
    warnings: int = 0,
) -> Verdict:
    """Return one verdict. The worst news wins. `unknown` names a check that gave no answer."""
    verdict = _verdict(proofs, summary, failed_tests, unknown)
    doubts = _doubts(proofs, summary)
    if warnings:
        doubts.append(f"it has {counted(warnings, 'warning')}")
    if verdict.tone == "bad" or not doubts:
        return verdict
    return Verdict("warn", f"{verdict.headline}; but {', and '.join(doubts)}")


def _doubts(proofs: Proofs, summary: BacktestReport | None) -> list[str]:
    """Return whatever makes the checks that passed say less than they seem to."""
    doubts = ["the last commit could not be compared with"] if proofs.skips_commit else []
    if summary and (count := sum(summary["statuses"][each] for each in NO_ANSWER)):
        doubts.append(f"{counted(count, 'case')} got no answer")
    if proofs.withdrawn:
        doubts.append(f"it removes or rewords {counted(len(proofs.withdrawn), 'guarantee')}")
    if count := sum(each.outcome == "vacuous" for each in proofs.guarantees):
        doubts.append(f"{counted(count, 'guarantee')} can never apply")
    return doubts


def _verdict(
    proofs: Proofs, summary: BacktestReport | None, failed_tests: int, unknown: str
) -> Verdict:
    if broken := [x for x in proofs.guarantees if x.outcome in ("broken", "undecided")]:
        how = "not proved" if any(x.outcome == "undecided" for x in broken) else "broken"
        return Verdict("bad", f"Do not ship: {counted(len(broken), 'guarantee')} {how}")
    if failed_tests:
        return Verdict("bad", f"Do not ship: {counted(failed_tests, 'test')} failing")
    measured, differences = summary and verdict_of(summary), proofs.differences
    if measured and measured.tone == "bad":
        return measured
    if unknown:
        return Verdict("warn", f"Cannot tell: {unknown}")
    if differences is None:
        return Verdict("warn", "Cannot tell: there is no earlier version to compare with")
    if proofs.is_only_shadows:
        return Verdict("warn", "No decision changes: only shadow rules differ")
    has_moved = summary and summary["against"] and summary["against"]["moved"]
    if measured and (has_moved or measured.tone == "warn"):
        return measured
    if not differences["equivalent"]:
        if measured:
            return Verdict("warn", "Check first: no past case changes, but others may")
        return Verdict("warn", "Cannot tell: decisions may change, and there are no past cases")
    if count := len(differences["other_changes"]):
        others = counted(count, "other change")
        return Verdict("warn", f"Check first: the rules give the same labels, with {others}")
    return Verdict("good", "No decision changes")


def _older(
    path: Path, unsaved: Mapping[Path, str], new: Bundle, commit: str | None, earlier: Earlier
) -> _Older:
    if commit is None:
        why = why_no_commit(path)
    else:
        try:
            old = load_version(Path(f"git:{commit}"), path, lambda _: None)
            return _Older(old, f"Compared with the last commit, `{commit}`.", commit)
        except PlaybookError as error:
            cause = str(error).partition(": ")[2].partition(". Give a bundle")[0]
            why = f"the last commit cannot be used ({cause})"
    if path not in earlier.texts:
        return _Older(None, f"The playbook has never been saved, and {why}.")
    try:
        old = analyse_playbook(path, earlier.texts, "none").bundle()
    except CompileError:
        return _Older(None, f"The playbook had errors when {earlier.when}, and {why}.")
    if old.plan == new.plan and Files(unsaved).read(path).text == earlier.texts[path]:
        # Compared with itself, anything would pass.
        return _Older(None, f"The playbook is as it was when {earlier.when}, and {why}.")
    return _Older(old, f"Compared with the playbook as it was when {earlier.when}, since {why}.")


def _withdrawn(old: tree.Node, new: Analysis) -> list[str]:
    """Return the ids of the old guarantees whose condition and labels no new one has."""

    def promises(root: tree.Node) -> dict[str, object]:
        listed = root.child("guarantees")
        return {
            text_at(each, "guarantee_id"): (text_at(each, "when").split(), each.at("label").data())
            for each in (listed.items if isinstance(listed, tree.Sequence) else [])
        }

    assert new.document is not None
    kept = promises(new.document.root).values()
    return [name for name, promise in promises(old).items() if promise not in kept]


def _guarantees(analysis: Analysis) -> list[Proof]:
    assert analysis.document is not None
    analysis.prove(report := Report(), "guarantees")
    proofs = []
    for guarantee in analysis.document.value.guarantees:
        proof = Proof(guarantee.guarantee_id, guarantee.description.strip(), "proved")
        for each in report.sorted():
            if each.message.startswith(f"the guarantee {shorten(proof.id)} "):
                outcome = _OUTCOMES[each.code]
                proof = proof._replace(outcome=outcome, message=each.message, help=each.help or "")
        proofs.append(proof)
    return proofs
