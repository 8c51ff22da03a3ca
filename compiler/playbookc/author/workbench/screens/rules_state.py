"""What the parts of the Rules screen share: the rules as they stand, and which one is chosen."""

from bisect import bisect_right
from pathlib import Path

from nicegui import ui

from playbook_compiler.diagnostics import Diagnostic
from playbook_runtime.errors import PlaybookError
from playbookc.author.workbench.faults import faults_of
from playbookc.author.workbench.passages import is_in
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import watch
from playbookc.project.named_lists import Use, faults_by_use
from playbookc.project.rule_entries import RULE, TAG, Entry, Kind, entries_of


class Rules:
    """`entries` are the rules and then the tags. `changed` is sent when anything here changes."""

    def __init__(self, tab: Tab) -> None:
        self.tab, self.changed = tab, Signal()
        self._faults = faults_of(tab.bench, tab.path)
        kind = TAG if "tag" in tab.query else RULE
        self._wanted = kind, tab.query.get(kind.noun, ""), 0
        self._wants_focus = False
        self._read()
        watch(self._follow, tab.bench.changed, self._faults.job.ended)

    def choose(self, kind: Kind, name: str, position: int) -> None:
        """Show a rule or a tag, and keep that in the address. `position` tells twins apart."""
        self._wanted = kind, name, position
        ui.navigate.history.replace(self.tab.address("rules", **{kind.noun: name}).lstrip("/"))
        self._follow()

    def edit_and_choose(self, what: str, texts: dict[Path, str], kind: Kind, name: str) -> bool:
        """Make a change that brings a name into being, and put the cursor in its condition."""
        before = self._wanted
        self._wanted, self._wants_focus = (kind, name, 0), True
        was_made = self.tab.edit(what, lambda: texts)
        self._wants_focus = False
        self.choose(*(self._wanted if was_made else before))
        return was_made

    def take_focus(self) -> bool:
        """Say, once, whether the author is about to write the chosen condition."""
        wanted, self._wants_focus = self._wants_focus, False
        return wanted

    def chosen_key(self) -> object:
        """Return what tells one choice from another, wherever it is moved to."""
        entry = self.chosen
        return entry and (entry.kind, entry.id, self.has_own_name(entry) or entry.node.place.line)

    def has_own_name(self, entry: Entry) -> bool:
        """Say whether an entry can be found by its id."""
        alike = [x for x in self.entries if x.kind is entry.kind and x.id == entry.id]
        return bool(entry.id) and len(alike) == 1

    def owner_of(self, fault: Diagnostic) -> Entry | None:
        """Return the rule or tag that a fault is in."""
        start = fault.place.start
        after = bisect_right(self._in_order, start, key=lambda each: each.node.start)
        if after and is_in(fault.place, self.tab.path):
            entry = self._in_order[after - 1]
            return entry if start <= entry.node.end else None
        return None

    def inherited_faults(self, entry: Entry) -> list[Diagnostic]:
        """Return the faults of the lists and definitions that a rule or a tag reads."""
        return self._inherited.get(Use(entry.kind.noun, entry.id), [])

    def other_faults(self) -> list[Diagnostic]:
        """Return the errors that are in no rule or tag, such as a guarantee that does not hold."""
        return [x for x in self.faults if x.severity == "error" and self.owner_of(x) is None]

    def _follow(self) -> None:
        self._read()
        self.changed.send()

    def _read(self) -> None:
        self.faults = self._faults.found()
        try:
            document = self.tab.analysis.document
        except PlaybookError:  # bad settings, which are among the faults
            document = None
            self.faults = [
                x for x in self.faults if not is_in(x.place, self.tab.path)
            ] or self.faults
        self.is_readable = document is not None
        self.entries: list[Entry] = []
        if document:
            self.entries = entries_of(document.root, RULE) + entries_of(document.root, TAG)
        self._in_order = sorted(self.entries, key=lambda each: each.node.start)
        elsewhere = [x for x in self.faults if self.owner_of(x) is None]
        self._inherited = (
            faults_by_use(self.tab.analysis, elsewhere) if document and elsewhere else {}
        )
        kind, name, position = self._wanted
        alike = [each for each in self.entries if each.kind is kind]
        # If it has gone, or was renamed elsewhere, the one in its place is shown.
        named = [each for each in alike if each.id == name] or alike or self.entries
        self.chosen = min(named, key=lambda each: abs(each.position - position), default=None)
        if self.chosen and (not name or self.chosen.id == name):
            self._wanted = self.chosen.kind, self.chosen.id, self.chosen.position
