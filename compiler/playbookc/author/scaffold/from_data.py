"""Starts a project from a team's own file, folder or database."""

import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from playbook_compiler.dialect_names import dialect_named
from playbook_compiler.project import SETTINGS_FILE
from playbook_runtime import open_evidence
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.adapters.files.listing import Listing
from playbook_runtime.adapters.files.names import format_of, table_name
from playbook_runtime.adapters.files.options import options_for
from playbook_runtime.errors import EvidenceError, PlaybookError, shorten
from playbook_runtime.files import write_atomically
from playbook_runtime.protocols import DEFAULT_MAX_ROWS
from playbook_runtime.secrets import redact
from playbookc.author.scaffold import write_files
from playbookc.author.scaffold.drafting import cases_sql, draft
from playbookc.author.scaffold.event_drafting import draft_events, event_cases_sql
from playbookc.author.scaffold.events import EventSurvey, check_options, survey_events
from playbookc.author.scaffold.file_settings import Reading, SettingsText, as_toml
from playbookc.author.scaffold.rows import some
from playbookc.author.scaffold.subject import Given
from playbookc.author.scaffold.survey import Survey, survey
from playbookc.author.scaffold.times import NotATimeError
from playbookc.author.scaffold.workflow import WORKFLOW, workflow_text
from playbookc.engines.duckdb.inspector import DuckDbInspector
from playbookc.engines.inspector import Table
from playbookc.engines.opening import inspector_of
from playbookc.inputs.reading import read_text
from playbookc.project.settings import load_settings


class Started(NamedTuple):
    """The files, what was inferred, and the commands to run next."""

    written: list[Path]
    inferred: list[str]
    next: list[str]


def start_from(folder: Path, source: str, given: Given, reading: Reading | None = None) -> Started:
    """Write a project. Settings that are there already, such as `[files]`, are used and kept.

    `reading` has more settings for the source, if that is a file.
    """
    check_options(given)
    file = Path(source) if os.path.isfile(source) and format_of(source) else None
    location = source if file is None else str(file.parent)
    path, settings = folder / SETTINGS_FILE, first_settings(folder, file, reading or {})
    try:
        found = _survey(location, file, given, settings)
    except NotATimeError as error:
        files = [file] if file else sorted(Path(location).glob("*"))
        own = [x for x in files if file or (format_of(x) and table_name(x) == error.table)]
        # This takes recent times since 1970. Of other numbers, the loader asks what they count.
        types = f'types = {{ {as_toml(error.column)} = "datetime" }}'
        if not own or not settings.add(own[0].name, types):
            raise
        found = _survey(location, file, given, settings)
        found.notes.append(f"`{error.column}` is read as the seconds, or finer, since 1970")
    found.notes.extend(settings.notes)
    if isinstance(found, EventSurvey):
        texts, cases = draft_events(found), event_cases_sql(found)
    else:
        texts, cases = draft(found), cases_sql(found)
        found.notes.extend(_advice_on_entities(found, folder, source, given))
    database = _as_setting(location, folder)
    lines = [
        "# Where the evidence is. PLAYBOOKC_DATABASE in the environment overrides it.",
        f"database = {as_toml(database)}",
        "# The past cases that `playbookc backtest` decides.",
        f"cases = {as_toml(cases)}",
    ]
    needs_dialect = "dialect" not in tomllib.loads(settings.text) and not os.path.isdir(location)
    if needs_dialect and (dialect := dialect_named(found.dialect)):
        lines.append(f"dialect = {as_toml(dialect)}")
    contents = {name: text.encode() for name, text in texts.items()}
    if not os.path.lexists(folder / WORKFLOW):  # one that is there serves this playbook too
        data = (Path(database) / file.name).as_posix() if file else database
        contents[WORKFLOW] = workflow_text(data, dialect_named(found.dialect))
    text = "\n".join([*lines, settings.text]).encode()
    written = write_files(folder, contents, lambda: write_atomically(path, text, public=True))
    steps = [f"playbookc backtest {shlex.quote(found.subject.id)}.playbook.yaml"]
    if redact(location) != location and "://" in location:
        found.notes.append("the password is not saved; give the whole URL in PLAYBOOKC_DATABASE")
        steps.insert(0, f"export PLAYBOOKC_DATABASE={shlex.quote(redact(location))}")
    return Started([*written, path], found.notes, steps)


def first_settings(folder: Path, file: Path | None, reading: Reading) -> SettingsText:
    """Return the settings that a project starts with, before its data has been read."""
    path, old = folder / SETTINGS_FILE, ""
    if path.is_file():
        load_settings(folder, {})
        if taken := {"database", "cases"} & tomllib.loads(old := read_text(path)).keys():
            raise PlaybookError(f"{path} already sets `{min(taken)}`, so nothing was written")
    settings = SettingsText(old)
    if file is None:
        return settings
    for key, value in reading.items():
        if not settings.add(file.name, f"{key} = {as_toml(value)}"):
            raise PlaybookError(f"{path} already sets `{key}` for {shorten(file.name)}")
    if "files" not in tomllib.loads(old):
        table = table_name(file)
        # A workbook beside its own CSV export, say, is not the table unless a setting says so.
        listing = Listing(file.parent, os.listdir(file.parent), {})
        if listing.files.get(table.lower(), [file.name]) != [file.name]:
            settings.add(file.name, f"table = {as_toml(table)}")
    return settings


def _advice_on_entities(found: Survey, folder: Path, source: str, given: Given) -> list[str]:
    if not found.entities:
        return []
    names = [each.name for each in found.entities]
    options = {"--from": redact(source), "--table": given.table, "--id": given.id}
    options |= {"--label": given.label, "--time": given.time, "--entity": ",".join(names)}
    words = [word for option, value in options.items() if value for word in (option, value)]
    command = shlex.join(["playbookc", "init", f"{folder.resolve().name}_events", *words])
    return [f"events share their {some(names)}; for rules on the past of each, run: {command}"]


@contextmanager
def opened(
    location: str, file: Path | None, settings: SettingsText
) -> Iterator[tuple[SqlStore, list[Table], list[str]]]:
    """Give the data, its tables and its faults, once each setting that can be chosen is added."""
    zone = tomllib.loads(settings.text).get("time_zone")
    zone = zone.get("database") if isinstance(zone, dict) else zone
    while True:
        with open_evidence(location, files=settings.files, time_zone=zone) as store:
            tables, faults = _tables(store, file, settings)
            if settings.settle(Path(location), faults):
                continue
            if file and not tables:
                raise PlaybookError(faults[0])
            yield store, tables, faults
            return


def _survey(
    location: str, file: Path | None, given: Given, settings: SettingsText
) -> Survey | EventSurvey:
    max_rows = tomllib.loads(settings.text).get("max_rows", DEFAULT_MAX_ROWS)
    with opened(location, file, settings) as (store, tables, faults):
        try:
            found = (
                survey_events(store, tables, given, max_rows)
                if given.events or given.entities
                else survey(store, tables, given)
            )
        except PlaybookError as error:
            if not faults or isinstance(error, NotATimeError):
                raise
            named = filter(None, (given.id, given.label, given.time, given.label_time))
            for name in (*named, *given.entities):
                for fault in faults:
                    if f"column {shorten(name)} has".lower() in fault.lower():
                        raise PlaybookError(fault) from None
            raise PlaybookError(f"{error}; also, {faults[0]}") from None
    found.notes.extend(f"left out: {fault}" for fault in faults)
    return found


def _tables(
    store: SqlStore, file: Path | None, settings: SettingsText
) -> tuple[list[Table], list[str]]:
    """Return the tables that can be read, and the faults of other files and columns."""
    inspector = inspector_of(store)
    if file is None or not isinstance(inspector, DuckDbInspector):
        return inspector.tables(), inspector.faults
    table = options_for(file, settings.files).table or table_name(file)
    try:
        return inspector.tables(only=table), inspector.faults
    except EvidenceError as error:
        return [], [str(error)]


def _as_setting(location: str, folder: Path) -> str:
    """Return a location as it is reached from the project, with no password."""
    local = re.fullmatch(r"(\w+:///)?([^/].*|/.*)", location)
    if "://" in location and not (local and local[1]):
        bare = re.sub(r"(://[^:/]*):.*@", r"\1@", location)
        return bare if redact(bare) == bare else bare.partition("?")[0]
    assert local is not None
    if local[1]:  # a path in a URL is taken from the working folder
        is_relative = os.path.exists(local[2].partition("?")[0])
        return local[1] + os.path.abspath(local[2]) if is_relative else location
    relative = os.path.relpath(os.path.realpath(location), os.path.realpath(folder))
    is_near = not os.path.isabs(location) or not relative.startswith("../..")
    return Path(relative if is_near else location).as_posix()
