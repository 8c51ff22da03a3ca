"""The past cases that a rule matches, beside the rule."""

from functools import partial

from nicegui import ui

from playbookc.author.workbench.case_page import open_case
from playbookc.author.workbench.following import Follower, follower_of
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    Tone,
    box,
    button,
    card,
    figure,
    icon_button,
    live,
    notice,
    pill,
    progress,
    say,
    sentence,
    text,
    watch,
)
from playbookc.author.workbench.wording import reworded
from playbookc.project.settings import settings_file
from playbookc.reports.figures import counted, percent
from playbookc.reports.matches import (
    PAGE,
    Listing,
    MatchReport,
    Page,
    RuleMatches,
    ShownCase,
    Value,
    Which,
)

_FILTERS: dict[Which, tuple[str, str]] = {  # its name, and what to say if it has no case
    "all": ("All", "It matches no past case."),
    "wrong": ("Wrong", "It matches no case that has another label."),
    "right": ("Right", "It matches no case that has its label."),
    "missed": ("Missed", "It misses no case that has its label."),
    "undecided": ("Not decided", "Every case could be decided."),
}
_MOST_VALUES = 8
_LONG = 60  # characters, from which a value has a line to itself


def matches_panel(tab: Tab, rule_id: str) -> None:
    """Draw a rule's figures and cases, and keep them up to date."""
    _Panel(tab, rule_id)


def cases_trouble(tab: Tab, follower: Follower) -> None:
    """Say why there is nothing from the cases, if that is so, and what can be done."""
    job, settings = follower.job, follower.settings
    if settings and not settings.cases:
        say("There are no past cases yet. Have `cases` set in playbookc.toml.", "soft")
        if (file := settings_file(tab.path)) and file.is_relative_to(tab.bench.root):
            ui.link("See the settings", tab.address("files", file=tab.bench.files.name(file)))
    elif not follower.can_run:
        say("The past cases come back once the playbook has no errors.", "soft")
    elif not job.is_running and job.problem and job.stamp == tab.stamp:
        notice(f"The cases cannot be read: {reworded(job.problem, tab.bench.root)}", "bad")
        with box("line"):
            button("Try again", follower.reload)
    elif not job.is_running and not follower.report:
        with box("line"):
            say("Stopped before the cases were counted.", "soft grow")
            button("Count again", follower.resume)


def trouble_of(follower: Follower) -> object:
    """Return all that `cases_trouble` shows."""
    job, settings = follower.job, follower.settings
    stopped = not job.is_running and (job.problem, follower.report is None)
    return settings and settings.cases, follower.can_run, stopped


class _Panel:
    """The last figures stay, dimmed, while new ones come, so that nothing flickers."""

    def __init__(self, tab: Tab, rule_id: str) -> None:
        self._tab, self._listing = tab, Listing(rule_id)
        self._follower = follower = follower_of(tab)
        self._report: MatchReport | None = None  # as it is shown
        self._page: Page | None = None
        with card(classes="matches") as section:
            section.props["aria-label"] = "Past cases"
            follower.follow(lambda: self._listing)
            watch(self._take, follower.changed)
            with box("line"):
                say("Past cases", "grow", "h2")
                icon_button("refresh", "Reload the cases", follower.reload)
            with box("waiting"):
                progress(follower.job)
            trouble = partial(cases_trouble, tab, follower)
            live(trouble, follower.changed, key=partial(trouble_of, follower))
            self._draw_body()

    def _draw_body(self) -> None:
        changed = self._follower.changed
        with box("stack") as self._body:
            with box("stack fading") as self._counts:
                summary = box("live")
            with box("line"):
                self._filter = ui.toggle({"all": "All"}, value="all", on_change=self._choose)
                self._filter.props("no-caps unelevated dense role=group aria-label=Show")
                self._filter.props("toggle-color=chosen toggle-text-color=chosen")
                self._filter.classes("filter")
                with box("line pager") as self._pager:
                    self._place = ui.label().classes("soft small")
                    icon_button("chevron_left", "Previous cases", lambda: self._turn(-1))
                    icon_button("chevron_right", "Next cases", lambda: self._turn(1))
            self._list = box("fading")
        self._take()
        with summary:
            live(self._draw_summary, changed, key=self._summary)
        with self._list:
            live(
                self._draw_cases, changed, key=lambda: (self._page, self._rule and self._rule.label)
            )

    @property
    def _rule(self) -> RuleMatches | None:
        return self._report.rules.get(self._listing.rule_id) if self._report else None

    def _summary(self) -> object:
        return self._report and (
            self._rule,
            self._report._replace(version=None, pages={}, rules={}),
        )

    def _take(self) -> None:
        """Take up a new answer, or dim the old one, or drop it if no new one is coming."""
        follower, report = self._follower, self._follower.report
        is_coming = follower.can_run and follower.job.is_running
        has_counts = report is not None and self._listing.rule_id in report.rules
        page = report.pages.get(self._listing) if report else None
        if has_counts or not is_coming:
            self._report = report
        if page or not is_coming:
            self._page = page
        self._body.visible = self._rule is not None
        for part, is_current in ((self._counts, has_counts), (self._list, page is not None)):
            part.props["aria-busy"] = "false" if is_current else "true"
        if (rule := self._rule) and self._report:
            counts = {"all": rule.hits, "wrong": rule.wrong, "right": rule.right}
            counts |= {"missed": rule.missed, "undecided": rule.undecided}
            offered = ["all", self._listing.which, *["undecided"] * bool(rule.undecided)]
            if rule.label and self._report.labelled:
                offered += ["wrong", "right", "missed"]
            options = {
                x: f"{name} {counts[x]:,}" for x, (name, _) in _FILTERS.items() if x in offered
            }
            if options != self._filter.options:
                self._filter.set_options(options)
        first, total = (self._page.number * PAGE, self._page.total) if self._page else (0, 0)
        self._place.text = f"{first + 1:,}–{min(first + PAGE, total):,} of {total:,}"
        self._pager.visible = total > PAGE

    def _choose(self) -> None:
        if self._filter.value != self._listing.which:
            self._listing = Listing(self._listing.rule_id, self._filter.value)
            self._follower.refresh()

    def _turn(self, step: int) -> None:
        if page := self._page:
            last = (page.total - 1) // PAGE
            number = max(0, min(last, min(self._listing.page, last) + step))
            self._listing = self._listing._replace(page=number)
            self._follower.refresh()

    def _draw_summary(self) -> None:
        report, rule = self._report, self._rule
        if not (report and rule):
            return
        with box("figures"):
            figure("Matches", f"{rule.hits:,}", f"of {counted(report.cases, 'case')}")
            for name, part, note in (
                ("Precision", rule.precision, "{count:,} right of {of:,}"),
                ("Recall", rule.recall, "matches {count:,} of {of:,}"),
            ):
                if rule.label and report.labelled:
                    value = percent(part["value"]) if part else "–"
                    figure(name, value, note.format(**part) if part else "")
        if remarks := _remarks(report, rule):
            say(" ".join(remarks), "soft small")
        for leak in report.leaks:
            notice(f"These figures may be too good: {reworded(leak, self._tab.bench.root)}", "bad")
        if report.warnings:
            with box("notice warn small cautions", "ul").props("aria-label=Warnings"):
                for warning in report.warnings:
                    say(sentence(reworded(warning, self._tab.bench.root)), tag="li")

    def _draw_cases(self) -> None:
        page, rule = self._page, self._rule
        if not (page and rule):
            return
        if not page.cases:
            say(_FILTERS[self._listing.which][1], "soft none")
        for case in page.cases:
            self._draw_case(case, rule)

    def _draw_case(self, case: ShownCase, rule: RuleMatches) -> None:
        with box("case stack tight") as row:
            with box("line small"):
                if verdict := _verdict(case, rule):
                    pill(*verdict)
                text(f"Row {case.number:,}" if case.id is None else f"Case {case.id}", "soft")
                if case.expected_label is not None:
                    text(f"labelled {case.expected_label[:_LONG]}", "soft")
                if case.time:
                    ui.label(case.time.replace("T", " ")[:19]).classes("soft")
                if case.decided_by:
                    say(f"`{case.decided_by}` decides it first", "soft", "span")
            if case.problem:
                text(sentence(case.problem[:400]), "problem small")
            _values(case.read, "read")
            _values(case.inputs, "given soft small")
        if not case.is_refused:
            rule_id = self._listing.rule_id
            show = partial(open_case, self._tab, case.given, case.now, case.expected_label, rule_id)
            row.props("role=button tabindex=0")
            for event in ("click", "keydown.enter", "keydown.space.prevent"):
                row.on(event, lambda: show(), [])


def _verdict(case: ShownCase, rule: RuleMatches) -> tuple[str, Tone] | None:
    if case.is_refused:
        return "Cannot be read", "warn"
    if rule.label is None:
        return None
    if case.expected_label is None:
        return "No label", "quiet"
    if case.expected_label == rule.label:
        return ("Right", "good") if case.is_match else ("Missed", "warn")
    return ("Wrong", "bad") if case.is_match else None


def _values(values: list[Value], classes: str) -> None:
    if not values:
        return
    with box(f"values {classes}"):
        for each in sorted(values[:_MOST_VALUES], key=lambda x: len(x.text) <= _LONG):
            with box("long" if len(each.text) > _LONG else ""):
                text(each.name, "name mono")
                text(each.text, marked=each.marked)
        if (more := len(values) - _MOST_VALUES) > 0:
            ui.label(f"and {more:,} more").classes("soft")


def _remarks(report: MatchReport, rule: RuleMatches) -> list[str]:
    said = []
    if not report.labelled:
        said.append("The cases have no labels, so none can be called right or wrong.")
    elif rule.unlabelled and rule.label:
        said.append(f"No label is known for {rule.unlabelled:,} of the matches.")
    if rule.label and rule.decided < rule.hits:
        said.append(f"It decides {rule.decided:,} of its {counted(rule.hits, 'match', 'matches')}.")
        if rule.earlier:
            said.append(f"An earlier rule decides {rule.earlier:,} first.")
        if rest := rule.hits - rule.decided - rule.earlier:
            reasons = ["it is not live"] if rule.in_force < rule.hits else []
            reasons += ["the case lacks evidence"] if report.undecided and rule.in_force else []
            said.append(f"For {rest:,} {' or '.join(reasons)}.")
        if report.labelled:
            said.append("Recall here counts matches, and in a backtest it counts decisions.")
    return said
