"""Evidence from data frames."""

import os
import re
from collections.abc import Mapping

from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.adapters.files.engine import private_folder
from playbook_runtime.adapters.files.frames import save_frame
from playbook_runtime.errors import EvidenceError, shorten


class FrameStore(DuckDbStore):
    """Serves a private copy of the frames, which later changes to them do not reach."""

    def __init__(self, frames: Mapping[str, object], options: Options) -> None:
        _check_names(frames)
        folder, self._remove_copy = private_folder(self)
        try:
            for name, frame in frames.items():
                save_frame(frame, os.path.join(folder, f"{name}.parquet"), f"the table `{name}`")
            super().__init__(folder, options)
        except BaseException:
            self._remove_copy()
            raise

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
