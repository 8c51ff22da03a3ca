"""Begins a project from a file of data."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nicegui import ui
from nicegui.events import MultiUploadEventArguments

from playbook_runtime.errors import PlaybookError
from playbookc.author.scaffold import steps
from playbookc.author.scaffold.data_files import alike, data_files, take_in
from playbookc.author.scaffold.file_settings import Reading, as_toml
from playbookc.author.scaffold.from_data import Started
from playbookc.author.scaffold.preview import Preview
from playbookc.author.scaffold.remedies import (
    Remedy,
    remedies_in,
    typed,
    with_remedy,
    without_advice,
)
from playbookc.author.scaffold.rows import some
from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.screens.start_choices import Choices
from playbookc.author.workbench.screens.start_columns import first_rows, questions
from playbookc.author.workbench.widgets import (
    Tone,
    box,
    button,
    card,
    complain,
    folded,
    live,
    notice,
    progress,
    say,
    sentence,
    text,
    title,
    watch,
)
from playbookc.author.workbench.wording import reworded
from playbookc.reports.figures import counted

_LARGEST_GB = 4  # a table is read into memory
_DROP_ZONE = """
<div class="line drop-zone">
  <q-btn outline no-caps icon="o_upload_file" class="button plain" label="Bring a file"
    @click="props.pickFiles" />
  <span hidden><q-uploader-add-trigger /></span>
  <span v-if="props.isUploading" role="status">Copying: {{ props.uploadProgressLabel }}</span>
  <span v-else class="soft grow">or drop it here: CSV, Excel, JSON Lines or Parquet</span>
  <q-btn v-if="props.isUploading" flat no-caps class="button quiet" label="Cancel"
    @click="props.reset" />
</div>
"""
_TO_TYPE = {
    "encoding": "Another encoding",
    "header_line": "Line of the header",
    "columns": "Column names, with commas between",
}
_USUAL_ENCODINGS = [Remedy("encoding", "windows-1252"), Remedy("encoding", "utf-16")]
_SETTINGS: dict[tuple[str, object], str] = {
    ("encoding", "windows-1252"): "Read as Excel's CSV (Western)",
    ("encoding", "utf-16"): "Read as Excel's Unicode text",
    ("date_order", "day-first"): "The day comes first",
    ("date_order", "month-first"): "The month comes first",
    ("date_order", "year-first"): "The year comes first",
    ("decimal_mark", "."): "Decimals follow a point",
    ("decimal_mark", ","): "Decimals follow a comma",
    ("totals_row", "labelled"): "Drop the row of totals",
    ("totals_row", False): "Keep the row",
}
_TYPES = {
    "string": "as text",
    "verbatim": "exactly as written",
    "trimmed": "without the spaces",
    "integer": "as whole numbers",
    "float": "as numbers",
    "epoch": "as times since 1970",
    "excel_date": "as a spreadsheet's days",
}


def is_under_way(bench: Bench) -> bool:
    """Say whether a project is being begun here, or was, and the author has yet to go on."""
    start = _Start(bench)
    has_begun = start.beginning.is_running or start.beginning.result is not None
    return has_begun and start.choices.file is not None


def show(bench: Bench) -> None:
    """Draw the screen of a folder that has no playbook."""
    start = _Start(bench)
    ui.page_title("Begin · playbookc")
    ui.label("playbookc").classes("brand start-brand")
    signals = start.beginning.progressed, bench.changed
    live(start.draw, *signals, key=lambda: (start.started(), start.is_too_late()))


class _Start:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.looking: Job[Preview] = bench.job("look at a file")
        self.joining: Job[Path] = bench.job("join files")
        self.beginning: Job[Started] = bench.job("begin")
        self.choices = bench.kept("start", None, self._first_choices)

    def _first_choices(self) -> Choices:
        def joined() -> bool:  # even if no tab is open just then
            if self.joining.result:
                self._choose(self.joining.result)
            return True

        self.joining.ended.add(joined)
        return Choices()

    def started(self) -> Started | None:
        is_there = self.choices.file and not self.beginning.is_running and self.bench.playbooks()
        return self.beginning.result if is_there else None

    def is_too_late(self) -> bool:
        """Say whether a playbook has come in some other way, such as from an editor."""
        return bool(self.bench.playbooks()) and not is_under_way(self.bench)

    def draw(self) -> None:
        if self.is_too_late():
            title("This folder has a playbook now")
            ui.link("Go to the rules", "/rules")
            return
        if started := self.started():
            self._what_was_decided(started)
            return
        title(
            "Begin from your data",
            "Choose a file of past cases, one to a row. You get a playbook to write rules in, and "
            "each rule is tried on these cases. The data stays on this machine.",
        )
        changed = self.choices.changed
        with card("Your file"):
            self._chooser()
            progress(self.joining)
            progress(self.looking)
            signals = changed, self.looking.progressed, self.joining.ended
            live(self._the_file, *signals, key=lambda: (self._state(), self.joining.problem))
        live(self._the_columns, changed, self.looking.progressed, key=self._state)

    def _source(self) -> tuple[Path | None, Reading]:
        return self.choices.file, self.choices.reading

    def _state(self) -> object:
        return self._source(), self.looking.is_running, self.looking.stamp, self._preview()

    def _preview(self) -> Preview | None:
        is_current = not self.looking.is_running and self.looking.stamp == self._source()
        if is_current and self.looking.result:
            self.choices.take(self.looking.result)
            return self.looking.result
        return None

    def _choose(self, file: Path) -> None:
        self.choices.file, self.choices.preview = file, None
        self._read({})

    def _read(self, reading: Reading) -> None:
        assert self.choices.file is not None
        self.choices.reading = reading
        work = partial(steps.look, self.bench.root, self.choices.file, reading)
        self.looking.start(work, self._source())
        self.choices.changed.send()

    def _chooser(self) -> None:
        bench, choices = self.bench, self.choices

        def chosen(name: str | None) -> None:
            if name and bench.root / name != choices.file:
                self._choose(bench.root / name)

        select = ui.select([], label="A file in this folder", on_change=lambda x: chosen(x.value))

        def refresh() -> None:
            names = [bench.files.name(each) for each in data_files(bench.root)]
            name = choices.file and bench.files.name(choices.file)
            if (names, name) != (select.options, select.value):
                select.set_options(names, value=name if name in names else None)
            select.visible = bool(names)

        refresh()
        watch(refresh, bench.changed, choices.changed)
        upload = ui.upload(
            multiple=True,
            auto_upload=True,
            max_file_size=_LARGEST_GB * 2**30,
            on_multi_upload=self._bring,
            on_rejected=lambda: complain(f"a file can have at most {_LARGEST_GB} GB"),
        ).classes("bring")
        upload.add_slot("header", _DROP_ZONE)
        upload.add_slot("list", "<span></span>")
        upload.on("uploaded", upload.reset, args=[])  # or the same name could not come again
        upload.on("failed", upload.reset, args=[])
        upload.on("failed", lambda: complain("the file was not copied"), args=[])

    async def _bring(self, event: MultiUploadEventArguments) -> None:
        brought = []
        for file in event.files:
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    await file.save(whole := Path(scratch, "brought"))
                    brought.append(take_in(self.bench.root, whole, file.name))
            except (PlaybookError, OSError) as error:
                complain(str(error))
        if brought:
            self._choose(brought[0])

    def _the_file(self) -> None:
        file, reading = self._source()
        if self.joining.problem:
            self._fault(self.joining.problem, "bad")
        if file is None or self.looking.is_running:
            return
        if len(files := alike(file)) > 1:
            with box("line notice"):
                say(f"These have the same columns: {some(x.name for x in files)}.", "grow")
                work = partial(steps.join, self.bench.root, files)
                button(f"Use all {len(files)} as one", lambda: self.joining.start(work))
        if reading:
            with box("line"):
                chosen = "; ".join(_in_words(Remedy(*each)) for each in reading.items())
                say(f"You chose: {chosen}.", "soft grow")
                button("Take that back", lambda: self._read({}), "quiet")
        if preview := self._preview():
            for fault in preview.faults:
                self._fault(f"left out for now: {fault}", "warn")
            for note in preview.notes:
                notice(note)
            say(f"{counted(preview.rows, 'row')}. The first of them:", "soft")
            first_rows(self.choices, preview)
            return
        if self.looking.problem and self.looking.stamp == self._source():
            self._fault(self.looking.problem, "bad")
        with box("line"):
            button("Read it again", lambda: self._read(reading), "quiet", "refresh")

    def _fault(self, fault: str, tone: Tone) -> None:
        """Say what is wrong, with a control for each setting that would mend it."""
        said = without_advice(fault).replace(f"`{self.choices.file}`: column", "column")
        notice(reworded(said, self.bench.root), tone)
        remedies = remedies_in(fault)
        if Remedy("encoding") in remedies:
            remedies = [*_USUAL_ENCODINGS, *remedies]
        if remedies:
            with box("line"):
                for remedy in remedies:
                    self._remedy(remedy)

    def _remedy(self, remedy: Remedy) -> None:
        def use(chosen: Callable[[], Remedy]) -> None:
            try:
                self._read(with_remedy(self.choices.reading, chosen()))
            except PlaybookError as error:
                complain(str(error))

        if remedy.value is not None:
            button(_in_words(remedy), partial(use, lambda: remedy))
            return
        field = ui.input(_TO_TYPE.get(remedy.key, remedy.key)).classes("grow")
        use_typed = partial(use, lambda: typed(remedy.key, field.value or ""))
        field.on("keydown.enter", lambda: use_typed())
        button("Use", use_typed)

    def _the_columns(self) -> None:
        if (preview := self._preview()) is None:
            return
        job = self.beginning
        with card("What the columns are"):
            questions(self.choices, preview)

        def problem() -> str | None:
            is_current = not job.is_running and job.stamp == repr(self._asked())
            return job.problem if is_current else None

        def ending() -> None:
            if fault := problem():
                self._fault(fault, "bad")

        live(ending, job.progressed, self.choices.changed, key=problem)
        progress(job)
        with box("line"):
            create = button("Create the playbook", self._begin, "main")
        create.enabled = not job.is_running
        watch(lambda: create.set_enabled(not job.is_running), job.progressed)

    def _asked(self) -> object:
        try:
            return self._source(), self.choices.given()
        except PlaybookError:  # what is not finished cannot be what failed
            return None

    def _begin(self) -> None:
        file, reading = self._source()
        assert file is not None
        try:
            work = partial(steps.begin, self.bench.root, file, self.choices.given(), reading)
        except PlaybookError as error:
            complain(str(error))
            return
        if not self.beginning.is_running:
            self.beginning.start(work, repr(self._asked()))

    def _what_was_decided(self, started: Started) -> None:
        def go_on() -> None:
            self.choices.file = None
            ui.navigate.to("/rules")

        files = self.bench.files
        assert self.choices.file is not None
        title("Your playbook is ready", "It has no rules yet. This is what was made of your data.")
        with card(), box("findings", "ul"):
            for note in started.inferred:
                say(sentence(reworded(note, self.bench.root)), tag="li")
            kept = f"`{files.name(self.choices.file)}` is listed in a `.gitignore`"
            say(f"{kept}, so git will not add it by accident.", tag="li")
        with folded(f"{counted(len(started.written), 'file')} written"):
            for path in started.written:
                text(files.name(path), "mono")
        with box("line"):
            button("Go to the rules", go_on, "main")


def _in_words(remedy: Remedy) -> str:
    key, value = remedy
    if key == "types":
        return "; ".join(f"Read {x} {_TYPES.get(kind, kind)}" for x, kind in value.items())
    if key == "columns":
        return f"The columns are {', '.join(value)}"
    others = {"sheet": "Use the sheet", "header_line": "The header is line", "encoding": "Read as"}
    return _SETTINGS.get((key, value)) or f"{others.get(key, key)} {as_toml(value)}"
