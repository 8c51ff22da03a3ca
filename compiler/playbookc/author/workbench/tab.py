"""What a screen is given: the shared bench, and the playbook that this tab is on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from nicegui import ui

from playbook_compiler.pipeline import Analysis
from playbook_runtime.errors import PlaybookError
from playbookc.author.workbench.bench import Bench, Snapshot
from playbookc.author.workbench.widgets import complain


@dataclass
class Tab:
    """`query` is that of the address, so that a reload or a link comes back to the same place."""

    bench: Bench
    path: Path
    query: Mapping[str, str]

    @property
    def analysis(self) -> Analysis:
        return self.bench.analysis(self.path)

    @property
    def stamp(self) -> str | None:
        return self.bench.stamp(self.path)

    @property
    def snapshot(self) -> Snapshot:
        return self.bench.snapshot(self.path)

    def address(self, screen: str, **query: str) -> str:
        """Return where a screen is, for this playbook."""
        return f"/{screen}?{urlencode({'playbook': self.bench.files.name(self.path), **query})}"

    def go(self, screen: str, **query: str) -> None:
        """Open a screen, for this playbook."""
        ui.navigate.to(self.address(screen, **query))

    def edit(self, what: str, new_texts: Callable[[], Mapping[Path, str]]) -> bool:
        """Change the working copy, or tell the author why not. Return whether it was changed.

        `new_texts` starts from the files as they are now, since another tab may have changed them.
        """
        try:
            self.bench.files.change(what, new_texts())
        except (PlaybookError, OSError) as error:
            complain(str(error))
            return False
        return True
