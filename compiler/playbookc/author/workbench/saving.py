"""The bar that says whether there is unsaved work, and saves it."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from playbook_compiler import Diagnostic
from playbook_runtime.errors import PlaybookError, visible
from playbookc.actions.review import error_lines, errors_in
from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.conflicts import choose_versions, what_happened
from playbookc.author.workbench.faults import TONES, Faults, faults_of, file_of
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    button,
    complain,
    dialog,
    live,
    notice,
    pill,
    progress,
    say,
    watch,
)
from playbookc.reports.figures import counted

_MOST_ERRORS = 5  # that a question lists


def save_bar(tab: Tab, is_review: bool) -> None:
    """Show the state of the working copy, on every screen."""
    files = tab.bench.files
    live(lambda: _state(tab), files.changed, key=lambda: bool(files.changes))
    faults = faults_of(tab.bench, tab.path)
    counts = partial(_counts, tab, faults)
    live(lambda: _faults(counts()), files.changed, faults.job.ended, key=counts)
    with box("grow"):
        progress(_proving(tab.bench))
    # These are never drawn again, as a click that began on the old button would be lost.
    undo = button("Undo", files.undo, "quiet", "undo").classes("undo")
    review = button("Review", lambda: tab.go("ship")).classes("to-review")
    saving = button("Save", lambda: save(tab), "main").classes("save")
    saving.props.update({"title": "Ctrl-S or Cmd-S", "aria-keyshortcuts": "Control+S Meta+S"})

    def update() -> None:
        undo.visible = bool(files.last_step)
        review.visible = bool(files.changes) and not is_review
        undo.text = f"Undo: {visible(files.last_step or '').replace('`', '')}"
        undo.props.update({"aria-label": undo.text, "title": undo.text})  # if only its icon fits
        saving.classes(**{"remove" if files.changes else "add": "idle"})

    update()
    watch(update, files.changed)


def alarms(bench: Bench) -> None:
    """Show whatever puts unsaved work at risk."""
    files = bench.files

    def dismiss() -> None:
        files.notices.clear()
        files.changed.send()

    def draw() -> None:
        if files.problem:
            notice(files.problem, "bad")
        for each in files.notices:
            _alarm(each, "Got it", dismiss)
        if conflicts := files.conflicts():
            said = " ".join(what_happened(files, each) for each in conflicts[:3])
            _alarm(f"{said} Your changes are kept.", "Compare", lambda: choose_versions(files))

    live(draw, files.changed, key=lambda: (files.problem, [*files.notices], files.conflicts()))


async def save(tab: Tab) -> None:
    """Save every change, but ask first about a file that changed on disk, or about errors."""
    bench, page = tab.bench, ui.context.client.content
    if not bench.files.changes or _proving(bench).is_running:
        return
    errors = [] if bench.files.conflicts() else await _errors_to_save(bench)
    if errors is None or page.is_deleted:
        return
    with page:  # the author may have gone to another screen
        if errors:
            _ask(bench, errors)
        else:
            _write(bench)


def place_of(tab: Tab, error: Diagnostic) -> str:
    """Return the address at which an error or a warning can be mended, or else is listed."""
    if not file_of(error).is_relative_to(tab.bench.root):
        return tab.address("ship")
    name = tab.bench.files.name(error.place.source.path)
    return tab.address("files", file=name, line=str(error.line))


def warnings_of(faults: Faults) -> list[Diagnostic]:
    """Return the warnings of a playbook and of the files that it reads, the prover's too."""
    return [each for each in faults.found() if each.severity == "warning"]


def _state(tab: Tab) -> None:
    is_saved = not tab.bench.files.changes
    made = pill("All saved", "quiet") if is_saved else pill("Unsaved changes", "warn")
    made.props("role=status")


def _counts(tab: Tab, faults: Faults) -> list[tuple[str, int, str]]:
    """Return how many errors and warnings there are, and where the first of each is."""
    try:
        found = {
            "error": [each for each in tab.analysis.diagnostics if each.severity == "error"],
            "warning": warnings_of(faults),
        }
    except PlaybookError:  # the screen says what is wrong with the settings
        return [("error", 1, tab.address("ship"))]
    return [(kind, len(each), place_of(tab, each[0])) for kind, each in found.items() if each]


def _faults(counts: list[tuple[str, int, str]]) -> None:
    for kind, count, address in counts:
        ui.link(counted(count, kind), address).classes(f"pill {TONES[kind]}")


def _alarm(message: str, words: str, action: Callable[[], None]) -> None:
    with box("alarm line"):
        notice(message).classes("grow")
        button(words, action)


def _proving(bench: Bench) -> Job[list[str]]:
    return bench.job("saving", stays=True)


async def _errors_to_save(bench: Bench) -> list[str] | None:
    """Return the errors of the changed playbooks, or None if the author cancelled the search."""
    job = _proving(bench)
    while True:
        unsaved = bench.files.unsaved
        try:
            analyses = {path: bench.analysis(path) for path in bench.touched()}
        except PlaybookError as error:
            return [str(error)]
        errors = [line for each in analyses.values() for line in error_lines(each.diagnostics)]
        promising = [
            path for path, x in analyses.items() if x.document and x.document.value.guarantees
        ]
        if errors or not promising:
            return errors
        job.start(partial(errors_in, promising, unsaved), asked := object())
        await job.wait()
        if job.stamp is not asked:
            return None
        if bench.files.unsaved == unsaved:  # else more was typed meanwhile
            return (
                [f"the guarantees were not checked: {job.problem}"] if job.problem else job.result
            )


def _ask(bench: Bench, errors: list[str]) -> None:
    def save_anyway() -> None:
        asking.close()
        _write(bench)

    with dialog(f"Save with {counted(len(errors), 'error')}?") as asking:
        say("A playbook with errors cannot decide any case until they are mended.")
        for each in errors[:_MOST_ERRORS]:
            notice(each, "bad")
        with box("line"):
            button("Keep editing", asking.close, "main").props("autofocus")
            button("Save anyway", save_anyway)


def _write(bench: Bench) -> None:
    if bench.files.conflicts():
        bench.files.follow_disk()
        choose_versions(bench.files)
        return
    try:
        bench.files.save()
    except PlaybookError as error:
        complain(str(error))
