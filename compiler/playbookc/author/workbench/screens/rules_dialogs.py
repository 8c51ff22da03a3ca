"""Starting a rule, and renaming one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from nicegui import ui

from playbook_compiler.documents.validation import BROKEN
from playbook_runtime.errors import PlaybookError
from playbookc.actions.examples import Example, examples_of
from playbookc.author.lsp.rename_rule import check_new_id, renamed
from playbookc.author.workbench.palette import choice, leave_focus_to_editor
from playbookc.author.workbench.screens.rules_state import Rules
from playbookc.author.workbench.widgets import box, button, card, dialog, say, sentence
from playbookc.project.document_edits import root_of
from playbookc.project.new_rules import unused_ids, with_rules
from playbookc.project.rule_entries import RULE, Kind


def invite(rules: Rules) -> None:
    """Stand in for the rules of a playbook that has none."""
    tab, checked = rules.tab, rules.tab.analysis.checked
    with card("Write your first rule", "invitation"):
        say(
            "A rule is a condition and a label. As you type it, you see which past cases it "
            "matches. It starts as a shadow rule, which decides nothing until you make it live.",
            "soft",
        )
        if examples := examples_of(checked) if checked else []:
            say("Begin from one of these, and change it:")
        for each in examples:
            choice(each.condition, each.description, partial(ask_new_rule, rules, each))
        with box("line"):
            button("Write my own", partial(ask_new_rule, rules), "main")
            button("Learn rules from the cases", partial(tab.go, "learn"), "quiet")


def ask_new_rule(rules: Rules, example: Example | None = None) -> None:
    """Ask for a name and a label, and add a shadow rule after the last."""
    tab, document = rules.tab, rules.tab.analysis.document
    if document is None:
        return
    labels = [x.label_id for x in document.value.labels if x.label_id != BROKEN]
    usual = document.value.decision_logic.default_label
    taken = {each.id for each in rules.entries}
    first = example.name if example else next(unused_ids("rule", taken))

    def new_texts(name: str) -> dict[Path, str]:
        root = root_of(tab.path, tab.bench.files.text(tab.path) or "")
        check_new_id(root, name)
        if label.value is None:
            raise PlaybookError("the playbook needs a label first; add one under Files")
        rule = {"rule_id": name, "condition": example.condition if example else ""}
        return {tab.path: with_rules(root, [rule | {"outcome": label.value, "status": "shadow"}])}

    with dialog("New rule") as made:
        field = _name_field(first)
        likely = min(labels, key=lambda each: each == usual, default=None)
        label = ui.select(labels, label="Label that it gives", value=likely)
        say("It starts as a shadow rule, which decides nothing until you make it live.", "soft")
        _confirm(rules, made, field, "Add rule", RULE, new_texts)


def ask_new_name(rules: Rules, kind: Kind, old: str) -> None:
    """Rename a rule or a tag, here and in its tests."""
    tab = rules.tab

    def new_texts(name: str) -> dict[Path, str]:
        return renamed(tab.analysis, tab.bench.files.unsaved, kind, old, name)

    with dialog(f"Rename this {kind.noun}") as made:
        field = _name_field(old)
        say("Tests that name it are changed too. Past decisions keep the old name.", "soft")
        _confirm(rules, made, field, "Rename", kind, new_texts)


def _name_field(value: str) -> ui.input:
    field = ui.input("Name", value=value).props("autofocus hide-bottom-space no-error-icon")
    return field.on("focus", js_handler="(event) => event.target.select?.()")


def _confirm(
    rules: Rules,
    made: ui.dialog,
    field: ui.input,
    words: str,
    kind: Kind,
    new_texts: Callable[[str], dict[Path, str]],
) -> None:
    """Draw the buttons. A name that cannot be used leaves the dialog open, with the reason."""

    def confirm() -> None:
        if not made.value:  # Enter was pressed twice
            return
        name = (field.value or "").strip()
        try:
            texts = new_texts(name)
        except PlaybookError as error:
            field.props.update({"error": True, "error-message": sentence(str(error))})
            return
        if rules.edit_and_choose(f"{words} {name}", texts, kind, name):
            made.close()

    leave_focus_to_editor(made)
    field.on("keydown.enter.prevent", confirm, [])
    with box("line"):
        button(words, confirm, "main")
        button("Cancel", made.close, "quiet")
