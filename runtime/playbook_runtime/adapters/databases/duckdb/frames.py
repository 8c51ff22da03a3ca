"""Evidence from data frames."""

import os
import re
from collections.abc import Mapping
from typing import Any

from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.adapters.files.engine import private_folder
from playbook_runtime.adapters.files.frames import save_frame, text_times
from playbook_runtime.errors import EvidenceError, PlaybookError, shorten
from playbook_runtime.run.stores import Tuples


class FrameStore(DuckDbStore):
    """Serves a private copy of the frames, which later changes to them do not reach."""

    def __init__(self, frames: Mapping[str, object], options: Options) -> None:
        _check_names(frames)
        folder, self._remove_copy = private_folder(self)
        self._names, self._text_times = list(frames), list[str]()
        try:
            for name, frame in frames.items():
                path = os.path.join(folder, f"{name}.parquet")
                table = save_frame(frame, path, f"the table `{name}`")
                self._text_times += [f"`{name}.{column}`" for column in text_times(table)]
            super().__init__(folder, options)
        except BaseException:
            self._remove_copy()
            raise

    def run_sql(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        try:
            return super().run_sql(text, values, timeout, limit)
        except EvidenceError as error:
            self.reword(error)
            raise

    def reword(self, error: PlaybookError) -> None:
        """Make an error speak of the frames, and not of their copy, which its reader never saw."""
        if not (error.args and isinstance(said := error.args[0], str)):
            return
        folder, names = re.escape(self.name), ", ".join(f"`{name}`" for name in self._names)
        said = re.sub(
            rf"`{folder}` has no file for the table (`[^`]*`).*",
            rf"there is no frame called \1; the evidence has {names}",
            said,
        )
        said = re.sub(rf"{folder}[/\\]", "", said)
        if self._text_times:
            said = re.sub(
                r"Binder Error: (?=.*VARCHAR)(?=.*(TIMESTAMP|DATE|INTERVAL)).*",
                lambda found: (
                    f"the times in {', '.join(self._text_times)} are text; convert them, as with "
                    f"`pandas.to_datetime` ({found[0].removeprefix('Binder Error: ')})"
                ),
                said,
            )
        error.args = (said, *error.args[1:])

    def close(self) -> None:
        super().close()
        self._remove_copy()


def _check_names(frames: Mapping[str, object]) -> None:
    if not frames:
        raise EvidenceError('there are no tables; give them by name, like {"payments": frame}')
    seen = set()
    for name in frames:
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w -]{0,59}", name)):
            raise EvidenceError(f"{shorten(name)} cannot name a table; use letters, digits and `_`")
        if name.lower() in seen:
            raise EvidenceError(f"the table `{name}` is given twice, as letter case does not count")
        seen.add(name.lower())
