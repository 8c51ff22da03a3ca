"""Rules: the playbook's rules in order, and beside them the one that is being written."""

from functools import partial

from nicegui import ui

from playbook_compiler.diagnostics import Diagnostic
from playbookc.author.workbench.code_editor import CodeEditor
from playbookc.author.workbench.faults import link_to, show_fault
from playbookc.author.workbench.matches import matches_panel
from playbookc.author.workbench.palette import open_palette
from playbookc.author.workbench.passages import Condition
from playbookc.author.workbench.rule_settings import SETTINGS, delete_rule, move_rule, rule_settings
from playbookc.author.workbench.screens.rules_dialogs import ask_new_name, ask_new_rule, invite
from playbookc.author.workbench.screens.rules_list import RuleList
from playbookc.author.workbench.screens.rules_state import Rules
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    button,
    card,
    icon_button,
    live,
    notice,
    pill,
    say,
    text,
    title,
)
from playbookc.project.rule_entries import RULE, Entry

_MOST_FAULTS = 4


def show(tab: Tab) -> None:
    """Draw the screen."""
    rules = Rules(tab)
    with box("line rules-top"):
        title("Rules")
        with box("grow"):
            live(lambda: say(_order(rules), "soft"), rules.changed, key=partial(_order, rules))
        live(
            lambda: (
                rules.is_readable and button("New rule", partial(ask_new_rule, rules), icon="add")
            ),
            rules.changed,
            key=lambda: rules.is_readable,
        )
    live(
        partial(_draw_body, rules),
        rules.changed,
        key=lambda: (rules.is_readable, bool(rules.entries)),
    )


def _order(rules: Rules) -> str:
    document = rules.tab.analysis.document if rules.is_readable else None
    first = "Tried from the top: the first live rule that matches decides."
    if document is None or not document.is_sound("decision_logic", "default_label"):
        return first
    logic = document.value.decision_logic
    if logic.unmatched == "default":
        return f"{first} If none does, the label is `{logic.default_label}`."
    return f"{first} If none does, the model is asked, or with no model a person reviews the case."


def _draw_other_faults(rules: Rules) -> None:
    faults = rules.other_faults()
    if not faults:
        return
    with box("faults", "section") as part:
        part.props["aria-label"] = "Problems in the playbook"
        if not rules.is_readable:
            say("The playbook cannot be read, so its rules cannot be shown. Mend this first:")
        _draw_faults(rules, faults)


def _draw_faults(rules: Rules, faults: list[Diagnostic]) -> None:
    for fault in faults[:_MOST_FAULTS]:
        with show_fault(fault):
            link_to(rules.tab, fault)
    if (more := len(faults) - _MOST_FAULTS) > 0:
        ui.link(f"And {more:,} more", rules.tab.address("files")).classes("small")


def _draw_body(rules: Rules) -> None:
    def other_faults() -> None:
        draw = partial(_draw_other_faults, rules)
        live(draw, rules.changed, key=lambda: list(map(str, rules.other_faults())))

    if rules.entries:
        with box("rules"):
            # Beside the editor and not above it, so that it stays put while faults come and go.
            with box("rules-side stack"):
                other_faults()
                RuleList(rules)
            with box("stack"):
                live(partial(_draw_chosen, rules), rules.changed, key=rules.chosen_key)
        return
    other_faults()
    if rules.is_readable:
        invite(rules)


def _draw_chosen(rules: Rules) -> None:
    tab, entry = rules.tab, rules.chosen
    if entry is None:
        return
    with card(classes="rule") as section:
        section.props["aria-label"] = f"Chosen {entry.kind.noun}"
        if not rules.has_own_name(entry):
            notice(f"This {entry.kind.noun} needs a name of its own before it can be changed here")
            file, line = tab.bench.files.name(tab.path), str(entry.node.place.line)
            ui.link("Name it in the file", tab.address("files", file=file, line=line))
            return
        _draw_heading(rules, entry)
        _draw_condition(rules, entry)
        if entry.kind is RULE:
            rule_settings(tab, entry.id)
    matches_panel(tab, entry.id)


def _draw_heading(rules: Rules, entry: Entry) -> None:
    tab, name = rules.tab, entry.id

    def description() -> str:
        return rules.chosen.text("description").strip() if rules.chosen else ""

    with box("stack tight"):
        with box("line rule-heading"):
            with box("", "h2"):
                text(name)
            icon_button("o_edit", "Rename", partial(ask_new_name, rules, entry.kind, name))
            box("grow")
            if entry.kind is RULE:
                with ui.link(target=tab.address("learn", tune=name)).classes("tune"):
                    ui.label("Tune its numbers")
                icon_button("arrow_upward", "Move up", partial(move_rule, tab, name, -1))
                icon_button("arrow_downward", "Move down", partial(move_rule, tab, name, 1))
                icon_button("o_delete", "Delete", partial(delete_rule, tab, name))
            else:
                pill("A tag: it marks a case, whatever its label", "quiet")
        live(lambda: description() and text(description(), "soft"), rules.changed, key=description)


def _draw_condition(rules: Rules, entry: Entry) -> None:
    tab, kind, name = rules.tab, entry.kind, entry.id

    def owns(fault: Diagnostic) -> bool:
        """`rule_settings` writes out the checker's faults in the settings."""
        owner = rules.owner_of(fault)
        if owner is None or (owner.kind, owner.id) != (kind, name):
            return False
        nodes = filter(None, map(owner.node.child, SETTINGS if kind is RULE else ()))
        in_settings = any(each.start <= fault.place.start <= each.end for each in nodes)
        return not (in_settings and fault in tab.analysis.diagnostics)

    def palette() -> None:
        if checked := tab.analysis.checked:
            open_palette(checked, editor.insert)

    with box("stack tight"):
        with box("line condition-heading"):
            say("Matches when", "grow", "h3")
            button("Fields and functions", palette, "quiet", "o_menu_book").props("dense")
        passage = Condition(tab.bench, tab.path, kind, name)
        editor = CodeEditor(tab, passage, "Condition", owns, focus=rules.take_focus())
        live(
            partial(_draw_inherited_faults, rules, entry),
            rules.changed,
            key=lambda: list(map(str, rules.inherited_faults(entry))),
        )


def _draw_inherited_faults(rules: Rules, entry: Entry) -> None:
    if faults := rules.inherited_faults(entry):
        with box("faults", "section") as part:
            part.props["aria-label"] = "Problems in what it uses"
            say("In a list or a definition that it uses:", "soft small")
            _draw_faults(rules, faults)
