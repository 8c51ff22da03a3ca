"""What the author has chosen on the start screen. It outlives a reload, and all tabs share it."""

from dataclasses import field
from datetime import timedelta
from pathlib import Path

from nicegui.binding import bindable_dataclass

from playbook_compiler.checker.times import LONGEST_WINDOW
from playbook_runtime.errors import PlaybookError
from playbookc.author.scaffold.file_settings import Reading
from playbookc.author.scaffold.preview import Preview, Seen
from playbookc.author.scaffold.subject import Given
from playbookc.author.workbench.signals import Signal

_LONGEST_DELAY = (LONGEST_WINDOW / 2).days  # a history must reach back further still


@bindable_dataclass
class LabelName:
    """What the playbook is to call a value of the label's column."""

    name: str


@bindable_dataclass
class Choices:
    """A column that is not chosen is "". `known` is "never", "delay" or "column"."""

    file: Path | None = None
    reading: Reading = field(default_factory=dict)
    preview: Preview | None = None
    id: str = ""
    time: str = ""
    label: str = ""
    default: str = ""
    events: bool = True
    entities: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    known: str = "never"
    days: float | None = 7
    label_time: str = ""
    names: dict[tuple[str, str], LabelName] = field(default_factory=dict)
    changed: Signal = field(default_factory=Signal)

    def column(self, name: str) -> Seen | None:
        """Return a column of the file."""
        columns = self.preview.columns if self.preview else []
        return next((each for each in columns if each.name == name), None)

    @property
    def labels(self) -> list[str]:
        column = self.column(self.label)
        return column.labels if column else []

    @property
    def can_have_entities(self) -> bool:
        return self.events and bool(self.time)

    @property
    def has_past_labels(self) -> bool:
        return self.can_have_entities and bool(self.entities and self.label)

    def loss_by_entities(self) -> str:
        """Say which rows the chosen entities cost, if any."""
        time, rows = self.column(self.time), self.preview.rows if self.preview else 0
        if not (self.can_have_entities and self.entities and time and time.filled < rows):
            return ""
        return (
            f"You will lose {rows - time.filled:,} of the {rows:,} rows: with an entity, a row "
            "that has no time cannot be a case. To keep every row, choose no entity."
        )

    def name_of(self, label: str) -> LabelName:
        """Return the name of one of the labels."""
        return self.names.setdefault((self.label, label), LabelName(label))

    def take(self, preview: Preview) -> None:
        """Begin with the likely columns. If the file was only read anew, keep what was chosen."""
        old, self.preview, likely = self.preview, preview, preview.likely
        known = {each.name for each in old.columns} if old else set()
        if not known or not known <= {each.name for each in preview.columns}:
            known, self.left_out, self.label_time, self.entities = set(), [], "", []
            self.id = self.time = self.label = ""
        # A column that a setting has just brought back may be the one that was missing.
        if likely.id and likely.id not in known:
            self.id = likely.id
        if likely.time and likely.time not in known:
            self.time, self.entities = likely.time, list(likely.entities)
        if likely.label and likely.label not in known:
            self.label = likely.label
            self.choose_default()

    def choose_default(self) -> None:
        """Make the label that looks harmless the default."""
        self.default = next(iter(self.labels), "")

    def given(self) -> Given:
        """Return the choices that are in view, or raise PlaybookError if one is missing."""
        if not self.id:
            raise PlaybookError("choose the column that names each case")
        known = self.known if self.has_past_labels else "never"
        if known == "delay" and not 0.01 <= (self.days or 0) < _LONGEST_DELAY:
            raise PlaybookError("say after how many days a label is known, such as 7 or 0.5")
        if known == "column" and not self.label_time:
            raise PlaybookError("choose the column that says when each label became known")
        labels = sorted(self.labels, key=lambda each: each != self.default)
        return Given(
            table=None,
            id=self.id,
            label=self.label or None,
            time=self.time or None,
            events=self.events,
            entities=tuple(self.entities) if self.can_have_entities else (),
            label_delay=timedelta(minutes=round(1440 * (self.days or 0)))
            if known == "delay"
            else None,
            label_time=self.label_time if known == "column" else None,
            left_out=tuple(self.left_out),
            label_names={each: self.name_of(each).name or "" for each in labels},
        )
