"""`playbookc audit outcomes`"""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from time import sleep
from typing import Any

import click

from playbook_runtime import AuditError, open_audit
from playbook_runtime.errors import visible
from playbookc.cli import options
from playbookc.cli.audit.cursor import Cursor
from playbookc.cli.audit.lines import answer_text, inputs_text, stream_json
from playbookc.cli.audit.options import SEQUENCE, store_location, subcommand
from playbookc.cli.output import show_error, show_json, warn
from playbookc.operate.trail.feed import BeyondHeadError, DamagedError, Entry, Feed, Page
from playbookc.operate.trail.plans import Plans
from playbookc.reports.figures import counted

_PAUSE = 1.0  # seconds between two looks, once there is nothing new


@subcommand("outcomes")
@click.option("--after", metavar="N", type=SEQUENCE, help="Start after this record.")
@click.option("--follow", is_flag=True, help="Wait for more answers, until Ctrl-C.")
@click.option(
    "--cursor", "file", metavar="FILE", type=options.PATH,
    help="Keep the place in this file, and go on from it next time.",
)  # fmt: skip
@click.option("--playbook", metavar="ID", help="Of this playbook.")
def outcomes(
    after: int | None,
    follow: bool,
    file: Path | None,
    playbook: str | None,
    location: str | None,
    output: str,
) -> None:
    """List reviewers' answers and corrections, in order. Each has its label's actions."""
    location, cursor = store_location(location, file), Cursor(file, after)
    try:
        with closing(_Pages(location, playbook, cursor.place, follow)) as pages:
            if output == "json" and not follow:
                _print_document(pages, cursor)
            else:
                _print_lines(pages, cursor, output)
    except DamagedError as error:
        show_error(f"{error}. To go past it, give --after {error.sequence}")
        raise SystemExit(1) from None


class _Pages:
    """The feed, until it has caught up, or for good. Only following outlasts a store's failure."""

    def __init__(self, location: str, playbook: str | None, after: int, follow: bool) -> None:
        self._location, self._playbook, self._follow = location, playbook, follow
        self.after = after
        self.warnings: list[str] = []
        self._open()

    def __iter__(self) -> Iterator[Page]:
        while True:
            page = self._patiently() if self._follow else self._feed.page(self.after)
            for warning in page["warnings"]:
                if warning not in self.warnings:
                    self.warnings.append(warning)
                    warn(warning)
            self.after = page["next"]
            yield page
            if page["caught_up"]:
                if not self._follow:
                    return
                sleep(_PAUSE)

    def close(self) -> None:
        self._store.close()

    def _open(self) -> None:
        self._store = open_audit(self._location, create=False)
        self._feed = Feed(self._store, Plans(self._store), self._playbook)

    def _patiently(self) -> Page:
        has_failed = False
        while True:
            try:
                # A file that this user may only read is opened as one that never changes.
                if has_failed or self._store.is_file:
                    self.close()
                    self._open()
                page = self._feed.page(self.after)
            except (DamagedError, BeyondHeadError):
                raise
            except AuditError as error:
                if not has_failed:
                    warn(f"{error}; trying again until it answers")
                has_failed = True
                sleep(_PAUSE)
                continue
            if has_failed:
                click.echo(f"the audit store is back; going on after record {self.after}", err=True)
            return page


def _print_lines(pages: _Pages, cursor: Cursor, output: str) -> None:
    count = 0
    for page in pages:
        for entry in page["outcomes"]:
            if output == "json":
                show_json(entry, one_line=True)
            else:
                click.echo(visible(_line(entry)))
        count += len(page["outcomes"])
        cursor.move_to(page["next"])
    click.echo(f"{counted(count, 'outcome')}; --after {pages.after} gives later ones")


def _print_document(pages: _Pages, cursor: Cursor) -> None:
    """Half a JSON document is of no use, so the cursor moves only once it is closed."""
    totals: dict[str, Any] = {}
    damage: list[DamagedError] = []

    def entries() -> Iterator[Entry]:
        try:
            for page in pages:
                yield from page["outcomes"]
        except DamagedError as error:
            damage.append(error)
        totals.update(next=pages.after, caught_up=not damage, warnings=pages.warnings)

    stream_json("outcomes", entries(), totals)
    cursor.move_to(pages.after)
    if damage:
        raise damage[0]


def _line(entry: Entry) -> str:
    parts = [f"{entry['sequence']:>6}", entry["session_id"], entry["at"], entry["playbook_id"]]
    parts += [inputs_text(entry["inputs"]), answer_text(entry, entry["escalated"])]
    if entry["actions"]:
        parts.append(f"actions: {', '.join(entry['actions'])}")
    if before := entry["supersedes"]:
        parts.append(f"supersedes {answer_text(before)}")
    elif entry["decision"]["route"] == "auto":
        parts.append(f"the playbook gave {entry['decision']['label']}")
    in_force = entry["was_in_force"]
    if before and in_force["actions"] and in_force["number"] != before["number"]:
        parts.append(f"{in_force['label']} was in force")
    if entry["note"]:
        parts.append(f"note: {json.dumps(entry['note'], ensure_ascii=False)}")
    return "  ".join(parts)


COMMANDS = (outcomes,)
