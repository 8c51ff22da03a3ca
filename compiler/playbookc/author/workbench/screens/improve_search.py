"""What learning and tuning share on the screen: the form, and how a result is framed."""

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any, Generic, TypeVar

from nicegui import ui
from nicegui.binding import bindable_dataclass

from playbook_runtime.errors import PlaybookError
from playbookc.actions.drafts import Draft, draft_of
from playbookc.actions.proposals import Asked, expectation
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    button,
    complain,
    dialog,
    folded,
    live,
    notice,
    page_frame,
    progress,
    say,
)
from playbookc.author.workbench.wording import reworded
from playbookc.inputs.periods import Period, read_time
from playbookc.reports.pages.summaries import rule_search_page
from playbookc.reports.rule_search import Search

_T = TypeVar("_T")
_TARGETS = {
    0.99: "99 times in 100",
    0.98: "49 times in 50",
    0.95: "19 times in 20",
    0.9: "9 times in 10",
    0.8: "4 times in 5",
    0.7: "7 times in 10",
    0.5: "Half the time",
}


@bindable_dataclass
class Form:
    """What was typed. `adopted` leads from a stamp to that of the playbook before an adoption."""

    subject: str | None = None
    target: float = 0.95
    ignore: list[str] = field(default_factory=list)
    allow: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    adopted: dict[object, object] = field(default_factory=dict)


class Searching(Generic[_T]):
    """One kind of search, for one playbook. `name` is "learn" or "tune"."""

    def __init__(self, tab: Tab, name: str, work: Callable[..., _T]) -> None:
        self.tab, self._name, self._work = tab, name, work
        self.job: Job[_T] = tab.bench.job(name, tab.path)
        self.form = tab.bench.kept(name, tab.path, Form)
        # Adopting draws the result again, so the keyboard must be given a new place.
        self._places: dict[str, ui.button] = {}

    def draft(self) -> Draft:
        """Return the playbook as it stands, or raise PlaybookError."""
        if self.tab.stamp is None:
            raise PlaybookError("the playbook has errors; mend them first")
        return draft_of(self.tab.path, self.tab.analysis, self.tab.snapshot.unsaved)

    def target_field(self) -> None:
        """Ask how precise the result must be."""
        options = {share: f"{words} ({share:.0%})" for share, words in _TARGETS.items()}
        select = ui.select(options, label="A match must be right", value=self.form.target)
        select.bind_value(self.form, "target")

    def period_fields(self) -> None:
        """Ask which cases to use."""
        with folded("Use only a period") as details, box("line period"):
            for name, label in (("since", "From"), ("until", "Before")):
                # Not a date field, which gives a date that does not exist as an empty one.
                day = ui.input(label, placeholder="Like 2026-01-31").props("stack-label clearable")
                day.bind_value(self.form, name)
        if self.form.since or self.form.until:
            details.props("open")

    def start(self) -> None:
        """Begin the search that the form describes."""
        form = self.form
        try:
            since, until = (read_time(x) if x else None for x in (form.since, form.until))
        except ValueError as error:
            complain(f"each end of the period {error}")
            return
        if form.subject is None:
            complain(f"choose the {'rule' if self._name == 'tune' else 'label'} first")
        elif since and until and since >= until:
            complain("the period must start before it ends")
        else:
            period = Period(since, until)
            asked = Asked(form.subject, form.target, period, tuple(form.ignore), form.allow)
            self.job.start(partial(self._work, *self.tab.snapshot, asked), self.tab.stamp)

    def adopt(self, what: str, proposal: str, new_text: Callable[[Draft], str]) -> None:
        """Edit the playbook. The result stays current, as this is what it proposed."""
        tab, was_current = self.tab, self.is_current()
        if not tab.edit(what, lambda: {tab.path: new_text(self.draft())}):
            return
        if was_current:
            self.form.adopted[tab.stamp] = self.job.stamp
            self.job.progressed.send()
        if (place := self._places.get(proposal)) and not place.is_deleted:
            place.client.run_javascript(f"setTimeout(() => getHtmlElement({place.id})?.focus())")

    def matches_button(self, proposal: str, rule_id: str) -> None:
        """Lead to the rule that a proposal became."""
        go = partial(self.tab.go, "rules", rule=rule_id)
        self._places[proposal] = button("See its matches", go, "quiet")

    def is_current(self) -> bool:
        """Say whether nothing but adoptions has changed the playbook since the search."""
        return self.job.stamp in (self.tab.stamp, self.form.adopted.get(self.tab.stamp))

    def results(self, draw: Callable[[_T], None], empty: str) -> None:
        """Show the progress, and then the outcome."""
        job = self.job

        def outcome() -> None:
            if job.is_running or self.tab.stamp is None:
                return
            for warning in job.warnings:
                notice(self.reworded(warning))
            if job.problem:
                notice(self.reworded(job.problem), "bad")
            elif job.result is None:
                say(empty, "soft nothing-yet")
            else:
                if not self.is_current():
                    with box("line notice warn").props("role=status"):
                        say("The playbook or its data has changed since these figures.", "grow")
                        button(f"{self._name.capitalize()} again", self.start)
                with box("stack" if self.is_current() else "stack outdated"):
                    draw(job.result)

        def state() -> object:
            playbook = self.tab.stamp, self.tab.bench.files.text(self.tab.path)
            return job.is_running, job.result, job.problem, playbook, self.is_current()

        progress(job)
        live(outcome, job.progressed, self.tab.bench.changed, key=state)

    def reworded(self, message: str) -> str:
        """Return a message in this screen's terms."""
        return reworded(message, self.tab.bench.root)

    def report_button(self, report: Search) -> None:
        """Offer the whole report, with its charts."""

        def open_report() -> None:
            summary: dict[str, Any] = dict(report)
            summary["warnings"] = [*map(self.reworded, report["warnings"])]
            summary["left_out"] = [
                each | {"reason": self.reworded(each["reason"])}
                for each in summary.get("left_out", ())
            ]
            with dialog("Full report", wide=True):
                page_frame(rule_search_page(self._name, summary), "Full report")

        button("Full report", open_report, "quiet", "o_insert_chart")


def verdict(report: Search) -> None:
    """Say whether the target was met, and by what figures."""
    target = f"target of {report['target']:.0%}"
    if report["target_met"]:
        notice(f"This meets your {target}. {expectation(report)}", "good")
    elif report["estimate"]["precision"] >= report["target"]:
        notice(f"This cannot be trusted to meet your {target}. {expectation(report)}")
    else:
        notice(f"This falls short of your {target}. {expectation(report)}")
