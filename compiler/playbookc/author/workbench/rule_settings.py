"""What an author sets on a rule beside its condition, and moving and deleting a rule."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from nicegui import ui

from playbook_compiler.diagnostics import Diagnostic
from playbook_compiler.documents import tree
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.actions.rule_uses import NamingTest, guarantees_resting_on, tests_naming
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.text_field import Stage, TextField
from playbookc.author.workbench.widgets import (
    box,
    button,
    complain,
    dialog,
    live,
    notice,
    say,
    sentence,
    text,
    watch,
)
from playbookc.project.document_edits import root_of
from playbookc.project.rule_edits import (
    position_of,
    rules_of,
    text_at,
    with_rule_moved,
    with_setting,
    without_rule,
)

_STATUSES = {"live": "Live", "shadow": "Shadow", "off": "Off"}
_ON_FAILURE = {
    "": "As for the whole playbook",
    "review": "Send the case to a person",
    "skip": "Count it as no match",
    "match": "Count it as a match",
}
_MORE = ("description", "owner", "notice", "actions", "on_failure", "bypass_llm")
SETTINGS = ("outcome", "status", "rollout", "expires", *_MORE)  # whose faults are shown here
_IN_WORDS = {
    "outcome": "label",
    "rollout": "roll-out",
    "expires": "expiry",
    "on_failure": "fallback",
    "bypass_llm": "model use",
}
_MOST_NAMED = 5


def rule_settings(tab: Tab, rule_id: str) -> None:
    """Draw a rule's settings. They follow the working copy by themselves."""
    _Settings(tab, rule_id).draw()


def move_rule(tab: Tab, rule_id: str, step: int) -> bool:
    """Move a rule so many places later, or earlier if `step` is negative."""
    return _edit(tab, f"Move {rule_id}", lambda root: with_rule_moved(root, rule_id, step))


def delete_rule(tab: Tab, rule_id: str) -> None:
    """Delete a rule. If a test or a guarantee counts on it, say so and ask first."""

    def delete() -> None:
        _edit(tab, f"Delete {rule_id}", lambda root: without_rule(root, rule_id))

    try:
        guarantees = guarantees_resting_on(_root(tab), rule_id)
    except PlaybookError as error:
        complain(str(error))
        return
    tests = tests_naming(tab.path, tab.bench.files.unsaved, rule_id)
    if not tests and not guarantees:
        delete()
        return

    def delete_anyway() -> None:
        asking.close()
        delete()

    with dialog("Delete this rule?") as asking:
        text(rule_id, "rule-to-delete")
        _what_counts_on_it(tab, "These tests name it, and will fail without it:", tests, guarantees)
        with box("line"):
            button("Delete anyway", delete_anyway, "main")
            button("Keep it", asking.close, "quiet")


def _root(tab: Tab) -> tree.Node:
    document = tab.analysis.document
    return document.root if document else root_of(tab.path, tab.bench.files.text(tab.path) or "")


def _edit(tab: Tab, what: str, change: Callable[[tree.Node], str]) -> bool:
    # From the text, as the last analysis may not have heard of a change on disk yet.
    return tab.edit(
        what, lambda: {tab.path: change(root_of(tab.path, tab.bench.files.text(tab.path) or ""))}
    )


def _what_counts_on_it(tab: Tab, lead: str, tests: list[NamingTest], promises: list[str]) -> None:
    if tests:
        with box("notice warn stack tight").props("role=status"):
            say(lead)
            for test in tests[:_MOST_NAMED]:
                file = tab.bench.files.name(test.path)
                with ui.link(target=tab.address("files", file=file, line=str(test.line))):
                    text(test.name or file)
            if len(tests) > _MOST_NAMED:
                say(f"and {len(tests) - _MOST_NAMED:,} more")
    if promises:
        names = ", ".join(map(shorten, promises[:_MOST_NAMED]))
        notice(f"Its label is guaranteed by {names}. “Review and save” shows if that still holds")


class _Settings:
    """Each field writes to the file, and follows it when something else changes it."""

    def __init__(self, tab: Tab, rule_id: str) -> None:
        self.tab, self.rule_id = tab, rule_id
        self._shown: list[Callable[[], object]] = []
        self._is_showing = False
        self.root: tree.Node | None = None
        self.rule: tree.Node | None = None
        self._fault = ""
        self._find()

    def draw(self) -> None:
        """Draw the fields."""
        changed = self.tab.bench.changed
        watch(self._follow, changed)
        with box("rule-settings stack") as self._fields:
            with box("settings-row"):
                self._choice("Label", "outcome", self._labels)
                self._status()
                self._rollout()
                expires = self._entry("Expires", "expires", tree.Unquoted)
                expires.props("type=date stack-label").classes("expires")
            live(self._show_meaning, changed, key=self._meaning)
            live(self._show_faults, changed, key=lambda: list(map(str, self._faults())))
            live(self._show_uses, changed, key=self._life)
            with box("more-settings", "details") as more:
                say("More settings", tag="summary")
                self._more()
            if any(self._is_faulty(key) for key in _MORE):
                more.props("open")
        live(lambda: self._fault and say(sentence(self._fault), "soft"), changed)
        self._follow()

    def _find(self) -> None:
        try:
            self.root = _root(self.tab)
            self.rule, self._fault = rules_of(self.root)[position_of(self.root, self.rule_id)], ""
        except PlaybookError as error:
            self.rule, self._fault = None, str(error)

    def _follow(self) -> None:
        self._find()
        self._fields.visible = self.rule is not None
        self._is_showing = True
        try:
            for show in self._shown if self.rule else ():
                show()
        finally:
            self._is_showing = False

    def _text(self, *path: str) -> str:
        return text_at(self.rule, *path)

    def _set(self, key: tuple[str, ...], value: Any, default: Any = None) -> bool:
        what = f"Change {_IN_WORDS.get(key[0], key[0])} of {self.rule_id}"
        return _edit(self.tab, what, lambda x: with_setting(x, self.rule_id, key, value, default))

    def _bind(self, field: Any, read: Callable[[], Any], write: Callable[[Any], bool]) -> None:
        """Keep a field and the file in step. What is being typed is never written over."""
        known, is_writing = [object()], False

        def show() -> None:
            if known != [read()] and not is_writing:
                field.value = read()
            known[:] = [read()]

        def store(is_done: bool) -> None:
            nonlocal is_writing
            # A field that is emptied on the way to another value does not drop its key.
            if self._is_showing or field.value == read() or not (is_done or field.value):
                return
            is_writing = True
            try:
                was_written = write(field.value)
            finally:
                is_writing = False
            if not was_written:
                known.clear()
                self._follow()

        def typed(stage: Stage) -> None:
            if stage == "unreadable":
                complain("there is no such date, so nothing was changed")
                known.clear()
                self._follow()
            else:
                store(is_done=stage == "done")

        self._shown.append(show)
        if isinstance(field, TextField):
            field.on_typed(typed)
        else:
            field.on_value_change(lambda: store(is_done=True))

    def _mark(self, field: Any, *key: str) -> None:
        self._shown.append(lambda: field.props.update(error=self._is_faulty(*key)))
        field.props("hide-bottom-space no-error-icon")

    def _entry(self, label: str, key: str, convert: Callable[[str], Any] = str) -> TextField:
        field = TextField(label)
        self._bind(
            field,
            lambda: self._text(key),
            lambda x: self._set((key,), convert(x.strip()) if x and x.strip() else None),
        )
        self._mark(field, key)
        return field

    def _choice(self, label: str, key: str, options: Callable[[], dict[str, str]]) -> None:
        self._select(label, (key,), options, lambda value: self._set((key,), value or None))

    def _select(
        self,
        label: str,
        key: tuple[str, ...],
        options: Callable[[], dict[str, str]],
        write: Callable[[str], bool],
    ) -> ui.select:
        field = ui.select({}, label=label).props("options-dense")

        def offer() -> None:  # what the file says is on offer too, even if it is wrong
            offered, now = options(), self._text(*key)
            offered = offered if now in offered else {now: now, **offered}
            if offered != field.options:
                field.set_options(offered, value=now)

        self._shown.append(offer)
        self._bind(field, lambda: self._text(*key), write)
        self._mark(field, *key)
        return field

    def _labels(self) -> dict[str, str]:
        labels = self.root and self.root.child("labels")
        items = labels.items if isinstance(labels, tree.Sequence) else []
        return {name: name for each in items if (name := text_at(each, "label_id"))}

    def _ids(self) -> dict[str, str]:
        scope = self.tab.analysis.scope
        inputs = scope.inputs.values() if scope else ()
        return {x.name: x.name for x in inputs if x and x.type in ("string", "integer")}

    def _status(self) -> None:
        def read() -> str | None:
            status = self._text("status") or "live"
            return status if status in _STATUSES else None

        field = ui.toggle(_STATUSES).props("no-caps unelevated role=group aria-label=Status")
        self._bind(field, read, lambda value: self._set(("status",), value, "live"))

    def _rollout(self) -> None:
        def write(typed: str) -> bool:
            share = tree.Unquoted(typed.strip().removesuffix("%").strip())
            if not share:
                return self._set(("rollout",), None)
            if isinstance(self.rule and self.rule.child("rollout"), tree.Mapping):
                return self._set(("rollout", "percent"), share)
            if not self._ids():
                complain("a roll-out goes by an id, but no input of this playbook is one")
                return False
            return self._set(("rollout",), {"percent": share, "by": next(iter(self._ids()))})

        percent = TextField("Roll out to").props("placeholder=100 suffix='%'").classes("percent")
        self._bind(percent, lambda: self._text("rollout", "percent"), write)
        self._mark(percent.props("inputmode=decimal stack-label"), "rollout", "percent")
        key = ("rollout", "by")
        by = self._select("Chosen by", key, self._ids, lambda name: self._set(key, name))
        self._shown.append(lambda: by.set_visibility(bool(self._text("rollout", "percent"))))

    def _more(self) -> None:
        def read_actions() -> str:
            actions = self.rule and self.rule.child("actions")
            each = actions.items if isinstance(actions, tree.Sequence) else [actions]
            return ", ".join(map(text_at, each))

        def write_actions(typed: str) -> bool:
            names = [name for each in typed.split(",") if (name := each.strip())]
            return self._set(("actions",), names or None)

        def asks_model() -> bool:
            return self._text("bypass_llm").lower() == "false"

        with box("settings-grid"):
            self._entry("Description", "description").props("autogrow").classes("whole")
            reason = self._entry("Notice to the person affected", "notice")
            reason.props("autogrow").classes("whole")
            actions = TextField("Actions").props("placeholder='hide_post, warn_user'")
            self._bind(actions, read_actions, write_actions)
            self._mark(actions, "actions")
            self._entry("Owner", "owner")
            self._choice("If its data cannot be fetched", "on_failure", lambda: _ON_FAILURE)
            model = ui.checkbox("Ask the model for its view too").props("dense")
            self._bind(model, asks_model, lambda asks: self._set(("bypass_llm",), not asks, True))

    def _life(self) -> list[str]:
        return [*map(self._text, ("status", "outcome", "expires")), self._text("rollout", "by")]

    def _meaning(self) -> str:
        status, expires = self._text("status") or "live", self._text("expires")
        if status == "off":
            return "Off: it is not tried on any case."
        if status == "shadow":
            return "Shadow: it only reports what it would match, and decides nothing."
        if status != "live" or self._is_faulty("rollout"):
            return ""
        if expires and expires <= datetime.now(UTC).date().isoformat():
            return "Expired: it only reports what it would match, and decides nothing."
        share, by = self._text("rollout", "percent"), self._text("rollout", "by")
        meaning = "Live: it decides the cases that it matches, unless a rule above does."
        if share:
            meaning = f"Live for {share}% of the values of `{by}`. For the rest it only reports."
        if expires:
            meaning += f" From {expires} (UTC) it only reports."
        return meaning + (" A person then checks each one." if self._is_reviewed() else "")

    def _is_reviewed(self) -> bool:
        document, label = self.tab.analysis.document, self._text("outcome")
        return bool(
            document and any(x.review and x.label_id == label for x in document.value.labels)
        )

    def _faults(self, *key: str) -> list[Diagnostic]:
        """Return the checker's findings in one setting, or in all."""
        if self.rule is None:
            return []
        keys = [key] if key else [(x,) for x in SETTINGS]
        spans = [
            (self.rule.key_place(*each).start, self.rule.at(*each).end)
            for each in keys
            if self.rule.at(*each) is not self.rule.at(*each[:-1])
        ]
        return [
            found
            for found in self.tab.analysis.diagnostics
            if found.place.source is self.rule.source
            and any(start <= found.place.start <= end for start, end in spans)
        ]

    def _is_faulty(self, *key: str) -> bool:
        return any(each.severity == "error" for each in self._faults(*key))

    def _show_meaning(self) -> None:
        if meaning := self._meaning():
            say(meaning, "soft small")

    def _show_faults(self) -> None:
        for each in self._faults():
            said = " ".join(sentence(x) for x in (each.message, each.help) if x)
            notice(said, "bad" if each.severity == "error" else "warn")

    def _show_uses(self) -> None:
        status = self._text("status") or "live"
        if self.root is None or self.rule is None or status not in _STATUSES:
            return
        tests = tests_naming(self.tab.path, self.tab.bench.files.unsaved, self.rule_id)
        # A live rule is also a shadow rule where it is not rolled out, and once it has expired.
        is_both = status == "live" and bool(self._text("rollout", "by") or self._text("expires"))
        broken = [] if is_both else [each for each in tests if each.status != status]
        was_live = status != "live" and self._saved_status() == "live"
        promises = guarantees_resting_on(self.root, self.rule_id) if was_live else []
        lead = f"These tests name this rule, and fail while it is {status}:"
        _what_counts_on_it(self.tab, lead.replace("is shadow", "only reports"), broken, promises)

    def _saved_status(self) -> str | None:
        try:
            root = root_of(self.tab.path, self.tab.bench.files.on_disk(self.tab.path) or "")
            return text_at(rules_of(root)[position_of(root, self.rule_id)], "status") or "live"
        except PlaybookError:  # it is new, or was saved broken
            return None
