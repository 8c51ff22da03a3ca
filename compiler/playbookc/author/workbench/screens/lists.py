"""The playbook's lists: their entries, and the rules that use them."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nicegui import ui

from playbook_compiler.diagnostics import Diagnostic
from playbook_compiler.documents.tree import Scalar
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.text_field import TextField
from playbookc.author.workbench.widgets import (
    box,
    button,
    card,
    dialog,
    icon_button,
    live,
    notice,
    pill,
    say,
    sentence,
    text,
    title,
)
from playbookc.project.document_edits import root_of
from playbookc.project.list_edits import (
    Added,
    comma_remark,
    typed_entries,
    with_entries,
    with_new_list,
    without_entry,
)
from playbookc.project.named_lists import (
    NamedList,
    entries_of,
    faults_of,
    lists_of,
    shared_with,
    uses_of,
)

_PAGE = 60  # entries
_MOST_NAMED = 12
_LONGEST_SHOWN = 300  # characters of an entry


def show(tab: Tab) -> None:
    """Draw the screen."""
    with box("line"):
        with box("grow"):
            title("Lists", "Words, domains or ids that rules look things up in.")
        button("New list", partial(_new_list, tab), icon="add")
    live(partial(_body, tab), tab.bench.changed, key=partial(_outline, tab))


def _outline(tab: Tab) -> object:
    return tab.analysis.scope is None, [(x.name, x.path) for x in lists_of(tab.analysis).values()]


def _body(tab: Tab) -> None:
    lists = lists_of(tab.analysis)
    if tab.analysis.scope is None:
        notice("the playbook cannot be read, so its lists cannot be shown", "bad")
        ui.link("Mend it in Files", tab.address("files", file=tab.bench.files.name(tab.path)))
    elif not lists:
        with card("No lists yet"):
            say(
                "Keep scam words, blocked domains or trusted accounts in a list, and one rule "
                "covers them all. Then anyone can add an entry without touching the rule.",
                "soft",
            )
            with box("line"):
                button("Make a list", partial(_new_list, tab), "main")
    else:
        chosen = tab.query["list"] if tab.query.get("list") in lists else next(iter(lists))
        with box("lists"):
            with box("card list-names", "nav").props("aria-label=Lists"):
                live(partial(_names, tab, chosen), tab.bench.changed, key=partial(_sizes, tab))
            _OpenList(tab, chosen).draw()


def _sizes(tab: Tab) -> dict[str, tuple[int, bool]]:
    analysis = tab.analysis
    return {
        name: (len(entries_of(analysis, named)), bool(faults_of(analysis, named)))
        for name, named in lists_of(analysis).items()
    }


def _names(tab: Tab, chosen: str) -> None:
    for name, (size, has_faults) in _sizes(tab).items():
        with ui.link(target=tab.address("lists", list=name)).classes("place") as link:
            text(name, "grow")
            if has_faults:
                pill("Check", "warn")
            say(f"{size:,}", "soft small", "span")
        if name == chosen:
            link.props("aria-current=true")


def _count(number: int) -> str:
    return "1 entry" if number == 1 else f"{number:,} entries"


def _said(fault: Diagnostic) -> str:
    return " ".join(sentence(each) for each in (fault.message, fault.help) if each)


class _OpenList:
    """One list. Those of its entries with a fault come first, and then those just added."""

    def __init__(self, tab: Tab, name: str) -> None:
        self.tab, self.name = tab, name
        self._limit = _PAGE
        self._added: set[str] = set()
        self._narrowed = Signal()

    def draw(self) -> None:
        """Draw the list."""
        changed = self.tab.bench.changed
        with card(classes="open-list"):
            with box(tag="h2"):
                text(self.name)
            if self._path() is None:
                notice("this list is kept outside the project, so it cannot be opened here")
                return
            live(self._about, changed)
            with box("line add-entries"):
                self._typed = TextField("Add an entry, or paste many").classes("grow")
                self._typed.props("autogrow").on_submit(self._add)
                button("Add", self._add_typed, "main")
            self._outcome = box("stack tight list-outcome").props("role=status")
            self._search = ui.input("Search", on_change=self._searched)
            with self._search.props("clearable debounce=200").add_slot("prepend"):
                ui.icon("search")
            with box("stack"):
                live(self._show_entries, changed, self._narrowed, key=self._listed)

    def _named(self) -> NamedList:
        if (named := lists_of(self.tab.analysis).get(self.name)) is None:
            raise PlaybookError(f"there is no longer a list {shorten(self.name)}")
        return named

    def _path(self) -> Path | None:
        path = self._named().path
        try:
            return path and self.tab.bench.files.inside(path)
        except PlaybookError:
            return None

    def _about(self) -> None:
        tab, named, path = self.tab, self._named(), self._path()
        assert path is not None
        files, entries = tab.bench.files, entries_of(tab.analysis, named)
        line = 1 if named.has_own_file else named.written.place.line
        with box("line words soft"):
            say(f"{_count(len(entries))}, kept in", tag="span")
            with ui.link(target=tab.address("files", file=files.name(path), line=str(line))):
                text(files.name(path))
        self._uses()
        others = [each for each in tab.bench.playbooks() if each != tab.path]
        if sharing := shared_with(named, others, files.unsaved):
            names = ", ".join(shorten(files.name(each), 80) for each in sharing[:_MOST_NAMED])
            notice(f"This list is shared. A change here also changes {names}")
        for fault in faults_of(tab.analysis, named):
            notice(_said(fault), "bad" if fault.severity == "error" else "warn")

    def _uses(self) -> None:
        uses = uses_of(self.tab.analysis, self.name)
        if not uses:
            say(
                f"No rule uses it yet. In a condition, write `FIELD in {self.name}` for a whole "
                f"value, or `has_word(FIELD, {self.name})` for a word in a text.",
                "soft",
            )
            return
        with box("line words"):
            say("Used by", "soft", "span")
            for use in uses[:_MOST_NAMED]:
                if use.kind == "rule":
                    with ui.link(target=self.tab.address("rules", rule=use.id)):
                        pill(use.id)
                else:
                    pill(f"{use.kind} {use.id}", "quiet")
            if len(uses) > _MOST_NAMED:
                say(f"and {len(uses) - _MOST_NAMED:,} more", "soft", "span")

    def _searched(self) -> None:
        self._limit = _PAGE
        self._narrowed.send()

    def _show_more(self) -> None:
        self._limit += 2 * _PAGE
        self._narrowed.send()

    def _listed(self) -> tuple[str, int, list[tuple[str, int, bool, bool]]]:
        """Return the search, how many entries it finds, and the rows that are shown."""
        analysis, named = self.tab.analysis, self._named()
        entries, wanted = entries_of(analysis, named), (self._search.value or "").strip()
        spots = {x.place.start for x in faults_of(analysis, named) if x.path == str(named.path)}
        faulty = {each.text for each in entries if each.start in spots} if spots else set()
        times, folded = Counter(each.text for each in entries), wanted.casefold()
        found = [each for each in times if folded in each.casefold()]
        found.sort(key=lambda x: (x != wanted, x not in faulty, x not in self._added))
        rows = [(x, times[x], x in faulty, x in self._added) for x in found[: self._limit]]
        return wanted, len(found), rows

    def _show_entries(self) -> None:
        wanted, count, rows = self._listed()
        if wanted:
            say(f"Found in {_count(count)}." if count else "No entry has that.", "soft")
        with box("entries", "ul").props("aria-label=Entries"):
            for row in rows:
                self._row(*row)
        if count > len(rows):
            with box("line"):
                say(f"Showing {len(rows):,} of {count:,}.", "soft small")
                button("Show more", self._show_more, "quiet")

    def _row(self, entry: str, times: int, is_faulty: bool, is_new: bool) -> None:
        shown = entry if len(entry) <= _LONGEST_SHOWN else f"{entry[:_LONGEST_SHOWN]}…"
        with box("entry", "li"):
            text(shown, "grow")
            if is_faulty:
                pill("Check", "warn")
            if times > 1:
                pill(f"{times:,} times", "quiet")
            if is_new:
                pill("New", "good")
            icon_button("close", f"Remove {shown}", partial(self._remove, entry)).props("size=sm")

    def _edit(self, what: str, change: Callable[[NamedList, str, list[Scalar]], str]) -> bool:
        def new_texts() -> dict[Path, str]:
            named, files = self._named(), self.tab.bench.files
            if named.path is None:
                raise PlaybookError("this list is now kept outside the project")
            now, entries = files.text(named.path) or "", entries_of(self.tab.analysis, named)
            if entries and entries[0].source.text != now:
                self.tab.bench.changed.send()
                raise PlaybookError("this list has just changed on disk; try again")
            return {named.path: change(named, now, entries)}

        return self.tab.edit(what, new_texts)

    def _add_typed(self) -> None:
        typed, self._typed.value = self._typed.value, ""
        self._add(typed)

    def _add(self, typed: str) -> None:
        entries, done = typed_entries(typed), list[Added]()

        def add(named: NamedList, now: str, old: list[Scalar]) -> str:
            done.append(with_entries(named, now, old, entries))
            self._added = set(done[0].new)
            return done[0].text

        if not entries:
            return
        what = entries[0][:40] + (" and more" if len(entries) > 1 else "")
        if self._edit(f"Add {what} to {self.name}", add):
            self._search.value = ""
            _, new, repeated = done[0]
            said = [f"Added {_count(len(new))}."] if new else []
            if repeated:
                names = ", ".join(map(shorten, repeated[:3]))
                more = f" and {len(repeated) - 3:,} more" if len(repeated) > 3 else ""
                said.append(f"Already in the list: {names}{more}.")
            self._tell(" ".join(said))
            with self._outcome:
                _remark_on(entries)
        else:
            self._typed.value = typed

    def _remove(self, entry: str) -> None:
        if self._edit(f"Remove {entry[:40]} from {self.name}", partial(without_entry, entry=entry)):
            self._tell(f"Removed {shorten(entry)}.")
            self._search.run_method("focus")  # the button that had the focus is gone

    def _tell(self, message: str) -> None:
        with self._outcome.clear():
            say(message, "soft small")


def _remark_on(entries: list[str]) -> None:
    if remark := comma_remark(entries):
        notice(remark)


def _new_list(tab: Tab) -> None:
    def remark() -> None:
        with fault.clear():
            _remark_on(typed_entries(entries.value or ""))

    def make() -> None:
        files, scope, wanted = tab.bench.files, tab.analysis.scope, (name.value or "").strip()
        try:
            texts = with_new_list(
                root_of(tab.path, files.text(tab.path) or ""),
                wanted,
                typed_entries(entries.value or ""),
                {*scope.definitions, *scope.queries} if scope else (),
                lambda path: files.text(path) is not None,
            )
        except PlaybookError as error:
            with fault.clear():
                notice(str(error), "bad")
            return
        if tab.edit(f"Make the list {wanted}", lambda: texts):
            asking.close()
            tab.go("lists", list=wanted)

    with dialog("New list") as asking:
        name = ui.input("Name", placeholder="scam_words").props("autofocus")
        entries = ui.textarea("Entries, one on each line", on_change=remark).props("rows=8")
        fault = box("live")
        with box("line"):
            button("Make the list", make, "main")
            button("Cancel", asking.close, "quiet")
