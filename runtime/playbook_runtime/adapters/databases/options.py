"""What a database cannot say itself, and so is said when it is opened."""

import re
from collections.abc import Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING, NamedTuple

from playbook_runtime.errors import EvidenceError, shorten

if TYPE_CHECKING:
    from playbook_runtime.adapters.files.options import ColumnTypes


class Options(NamedTuple):
    """`open_evidence` describes those that users give."""

    column_types: "ColumnTypes | None" = None
    time_zone: str | None = None
    row_security: bool = False
    files: Mapping[str, object] | None = None
    # If not, a store of local files keeps to the data that it opened, as a backtest needs.
    follows_changes: bool = True
    clock: str | None = None  # the column with the time, in a table of cases

    @property
    def local_zone(self) -> tzinfo | None:
        """The zone in which SQL runs, unless that is UTC."""
        return None if self.time_zone is None or is_utc(self.time_zone) else zone(self.time_zone)


NO_OPTIONS = Options()


def time_zone_of(source: str | None, setting: str | Mapping[str, str] | None) -> str | None:
    """Return a source's zone, or raise EvidenceError. The default source is called `database`."""
    if isinstance(setting, Mapping):
        setting = {name.lower(): each for name, each in setting.items()}.get(source or "database")
    if setting is not None and not is_utc(setting):
        zone(setting)
    return setting


def is_utc(name: str) -> bool:
    """Say whether a zone's name is one of those for UTC."""
    return bool(re.fullmatch(r"(?i)(Etc/)?(UTC|UCT|GMT|Universal|Zulu|Greenwich)([+-]?0)?", name))


def zone(name: str) -> tzinfo:
    """Return the zone of a name like `Asia/Tokyo`, or raise EvidenceError."""
    from zoneinfo import ZoneInfo

    try:
        # A name like `EST` has no summer time, which its author seldom means.
        if re.fullmatch(r"[A-Za-z]+(/[\w+-]+)+", name):
            return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        pass
    raise EvidenceError(
        f"`time_zone` is {shorten(name)}, but it should be `UTC` or a place, like `Asia/Tokyo`"
    )
