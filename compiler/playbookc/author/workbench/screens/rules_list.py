"""The list of rules and tags. Its rows are rewritten in place, so they keep the focus."""

import json
from datetime import UTC, datetime
from functools import lru_cache, partial

from markupsafe import Markup
from nicegui import ui

from playbook_compiler.diagnostics import Diagnostic
from playbookc.author.workbench.faults import TONES
from playbookc.author.workbench.following import follower_of
from playbookc.author.workbench.rule_settings import move_rule
from playbookc.author.workbench.screens.rules_state import Rules
from playbookc.author.workbench.widgets import Tone, box, icon_button, say, watch
from playbookc.project.rule_edits import text_at
from playbookc.project.rule_entries import RULE, TAG, Entry
from playbookc.reports.figures import counted, percent
from playbookc.reports.pages.rendering import readable

_PAGE = 50
_FEW = 8  # rules, up to which nobody needs a search
_FLAWS = {"error": "Has an error", "warning": "Has a warning"}
_NOT_LIVE: dict[str, tuple[str, Tone]] = {"shadow": ("Shadow", ""), "off": ("Off", "quiet")}
_ROW = Markup(
    '<span class="order">{order}</span><bdi class="name">{name}</bdi>'
    '<span class="pill {tone}">{status}</span><span class="facts soft small">{facts}</span>{fault}'
)
# Only the list scrolls, and not the page around it.
_BRING_INTO_VIEW = """requestAnimationFrame(() => {
  const row = getHtmlElement(%d), list = row?.parentElement;
  if (!row) return;
  const [at, view] = [row.getBoundingClientRect(), list.getBoundingClientRect()];
  list.scrollTop += Math.min(0, at.top - view.top) + Math.max(0, at.bottom - view.bottom);
})"""
# A click says which entry the row showed, as by now the server may have another in that row.
_SEND_ENTRY = """(event) => {
  const row = event.target.closest(".rule-row");
  if (row) emit(...JSON.parse(row.dataset.entry));
}"""
_FAULT = Markup('<span class="flaw small {}">{}</span>')


class RuleList:
    """Up and Down go through the rows, and with Alt they move the rule."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._follower = rules, follower_of(rules.tab)
        self._follower.follow()
        self._rows: list[ui.html] = []
        self._shown: list[Entry] = []
        self._page, self._followed = 0, object()
        with box("card rule-list stack tight", "section") as section:
            section.props["aria-label"] = "Rules in order"
            self._search = ui.input("Find a rule", on_change=self._fill).props("debounce=200")
            self._holder = box("rows")
            self._holder.on("click", lambda x: self._clicked(*x.args), js_handler=_SEND_ENTRY)
            self._more = ui.label().classes("soft small more")
            with box("line pages") as self._pager:
                self._place = ui.label().classes("soft small grow")
                icon_button("chevron_left", "Earlier rules", partial(self._turn, -1))
                icon_button("chevron_right", "Later rules", partial(self._turn, 1))
            self._keys = say("Alt+↑ and Alt+↓ move a rule.", "soft small keys")
        self._fill()
        watch(self._fill, rules.changed, self._follower.changed)

    def _turn(self, step: int) -> None:
        self._page += step
        self._fill()

    def _fill(self) -> None:
        rules, words = self._rules, (self._search.value or "").casefold().split()
        found = rules.entries
        if words:
            found = [x for x in found if all(w in x.node.place.text.casefold() for w in words)]
        chosen = rules.chosen and (rules.chosen.kind, rules.chosen.position)
        has_moved = chosen != self._followed and rules.chosen in found
        if has_moved and rules.chosen:
            self._followed, self._page = chosen, found.index(rules.chosen) // _PAGE
        self._page = max(0, min(self._page, (len(found) - 1) // _PAGE))
        first = self._page * _PAGE
        self._shown = found[first : first + _PAGE]
        self._search.visible = len(rules.entries) > _FEW or bool(words)
        # On a narrow screen a short list is shown whole, and a long one scrolls and says so.
        self._more.visible = is_long = len(self._shown) > _FEW
        self._more.text = f"Scroll the list to see all {len(self._shown)}."
        self._holder.classes(replace="rows long" if is_long else "rows")
        self._keys.visible = len(found) > 1
        self._pager.visible = len(found) > _PAGE or not found
        last = first + len(self._shown)
        self._place.text = f"{first + 1:,}–{last:,} of {len(found):,}" if found else "None found."
        while len(self._rows) < len(self._shown):
            self._add_row()
        while len(self._rows) > len(self._shown):
            self._rows.pop().delete()
        worst: dict[Entry | None, Diagnostic] = {}
        owned = [(rules.owner_of(fault), fault) for fault in rules.faults]
        owned += [(x, fault) for x in self._shown for fault in rules.inherited_faults(x)]
        for owner, fault in sorted(owned, key=lambda each: each[1].severity != "error"):
            if fault.severity != "note":
                worst.setdefault(owner, fault)
        for row, entry in zip(self._rows, self._shown, strict=True):
            row.content = self._html(entry, worst.get(entry))
            is_chosen = entry == rules.chosen
            state = {"aria-current": str(is_chosen).lower()}
            state["data-entry"] = json.dumps([entry.kind is RULE, entry.id, entry.position])
            # Tab stops at one row, and the arrows reach the others.
            is_stop = is_chosen or (rules.chosen not in self._shown and row is self._rows[0])
            state["tabindex"] = "0" if is_stop else "-1"
            if any(row.props.get(name) != value for name, value in state.items()):
                row.props.update(state)
            if is_chosen and has_moved:
                row.client.run_javascript(_BRING_INTO_VIEW % row.id)

    def _add_row(self) -> None:
        with self._holder:
            row = ui.html("", sanitize=False, tag="button").classes("choice rule-row")
        for key, step in (("up", -1), ("down", 1)):
            row.on(f"keydown.{key}.exact.prevent", partial(self._go, step), [])
            row.on(f"keydown.{key}.alt.prevent", partial(self._move, step), [])
        self._rows.append(row)

    def _clicked(self, is_rule: bool, name: str, position: int) -> None:
        self._rules.choose(RULE if is_rule else TAG, name, position)

    def _choose(self, number: int) -> None:
        for entry in self._shown[number : number + 1]:
            self._rules.choose(entry.kind, entry.id, entry.position)

    def _go(self, step: int) -> None:
        chosen = self._rules.chosen
        number = self._shown.index(chosen) + step if chosen in self._shown else 0
        self._choose(max(0, number))
        self._focus()

    def _move(self, step: int) -> None:
        if (entry := self._rules.chosen) and entry in self._shown and entry.kind is RULE:
            move_rule(self._rules.tab, entry.id, step)
            self._focus()

    def _focus(self) -> None:
        if (chosen := self._rules.chosen) in self._shown:
            row = self._rows[self._shown.index(chosen)]
            row.client.run_javascript(f"getHtmlElement({row.id}).focus()")

    def _html(self, entry: Entry, fault: Diagnostic | None) -> str:
        status, tone = _status(entry)
        facts = [f"→ {entry.text('outcome')}"] if entry.kind is RULE else []
        report = self._follower.report
        if report and (counts := report.rules.get(entry.id)):
            facts.append(counted(counts.hits, "match", "matches"))
            if counts.precision:
                facts.append(f"{percent(counts.precision['value'])} right")
        order = str(entry.position + 1) if entry.kind is RULE else ""
        severity = fault.severity if fault else None
        return _row(order, entry.id, status, tone, " · ".join(facts), severity)


@lru_cache(4 * _PAGE)  # every row is asked for at every key
def _row(order: str, name: str, status: str, tone: Tone, facts: str, severity: str | None) -> str:
    return str(
        _ROW.format(
            order=order,
            name=readable(name or "(no name)"),
            tone=tone,
            status=readable(status),
            facts=readable(facts),
            fault=_FAULT.format(TONES[severity], _FLAWS[severity]) if severity else "",
        )
    )


def _status(entry: Entry) -> tuple[str, Tone]:
    if entry.kind is not RULE:
        return "Tag", "quiet"
    status, expires = entry.text("status") or "live", entry.text("expires")
    if status != "live":
        return _NOT_LIVE.get(status, (status[:12], "bad"))
    if expires and expires <= datetime.now(UTC).date().isoformat():
        return "Expired", "warn"
    share = text_at(entry.node, "rollout", "percent")
    return f"Live {share[:6]}%" if share else "Live", "good"
