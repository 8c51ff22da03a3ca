"""The subcommands of `playbookc audit` that only read."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from playbook_runtime import AuditError, Bundle
from playbook_runtime.audit.bundles import StoredBundles
from playbook_runtime.errors import shorten, visible
from playbookc.cli import options
from playbookc.cli.audit.lines import answer_text, inputs_text, stream_json
from playbookc.cli.audit.options import SEQUENCE, filters, open_store, subcommand
from playbookc.cli.output import show_json, warn
from playbookc.operate.trail.lookup import Listing, record_of, session_of, shown_result
from playbookc.operate.trail.replay import Replayed, replay_sessions
from playbookc.operate.trail.search import Wanted
from playbookc.operate.trail.verify import index_faults, verify
from playbookc.project.workspace import load_playbook
from playbookc.reports.figures import counted
from playbookc.reports.pages.case import case_page
from playbookc.reports.terminal.result import render_result


@subcommand("list")
@click.argument("session", required=False)
@filters
@click.option("--pending", is_flag=True, help="Waiting for a person's answer.")
@click.option("--limit", metavar="N", type=click.IntRange(1, 2**62), help="List at most so many.")
@click.option("--after", metavar="N", type=SEQUENCE, default=0, help="Start after this record.")
def list_sessions(
    session: str | None,
    wanted: Wanted,
    pending: bool,
    limit: int | None,
    after: int,
    location: str | None,
    output: str,
) -> None:
    """List stored decisions, called sessions. Each fits every filter, and the oldest is first."""
    wanted = wanted._replace(pending=pending)
    options.refuse_both(("SESSION", session), ("filters", wanted != Wanted() or after))
    store = open_store(location)
    only = None if session is None else record_of(store, session)
    listing = Listing(store, wanted, after, limit, only)
    if output == "json":
        stream_json("sessions", listing, listing.totals)
    else:
        count = 0
        for entry in listing:
            count += 1
            click.echo(visible(f"{entry['sequence']:>6}  {entry['session_id']}  {_brief(entry)}"))
        more = listing.totals["next"]
        click.echo(counted(count, "session") + (f"; --after {more} gives more" if more else ""))
    for warning in listing.totals["warnings"]:
        warn(warning)
    if listing.totals["damaged"]:
        raise SystemExit(1)


@subcommand("show", "html")
@click.argument("session")
def show_session(session: str, location: str | None, output: str) -> None:
    """Show one session: its evidence, its decision and any answers."""
    store = open_store(location)
    record, body, outcomes, _ = found = session_of(store, record_of(store, session))
    link = {name: value for name, value in record._asdict().items() if name != "body"}
    bundle = StoredBundles(store).open(record.bundle_digest)
    escalated = isinstance(bundle, Bundle) and found.is_escalated(bundle.plan)
    if output == "json":
        system = bundle.plan.prompt.system if isinstance(bundle, Bundle) else None
        more = {"system_prompt": system if body["exchanges"] else None, "escalated": escalated}
        show_json(link | body | more | {"outcomes": [each._asdict() for each in outcomes]})
        return
    result = shown_result(found, bundle.plan if isinstance(bundle, Bundle) else None)
    if output == "html":
        click.echo(case_page([result]), nl=False)
        return
    facts = [
        ("session", f"{record.session_id} (record {record.sequence})"),
        ("playbook", f"{result['playbook_id']} {result['playbook_version']}"),
        ("bundle", record.bundle_digest),
        ("clock", result["ran_at"]),
        ("stored", record.stored_at),
        ("hash", record.hash),
        *([("caller", body["caller"])] if "caller" in body else []),
        *[("outcome", f"{x.label}, by {x.by} at {x.at}  {x.note}".strip()) for x in outcomes],
        *([("pending", "it was escalated, and waits for another answer")] if escalated else []),
    ]
    click.echo(render_result(result), nl=False)
    for name, text in facts:
        click.echo(f"  {click.style(f'{name:<10}', dim=True)} {visible(text)}")
    click.echo("`--format json` adds every row, prompt and raw reply.")


def _hash(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and not re.fullmatch("[0-9a-fA-F]{64}", value):
        raise click.BadParameter("it should be the 64 hex digits that `audit verify` printed")
    return value and value.lower()


@subcommand("verify")
@click.argument("session", required=False)
@click.option("--head", metavar="HASH", callback=_hash, help="An earlier head, to detect a cut.")
def verify_chain(session: str | None, location: str | None, output: str, head: str | None) -> None:
    """Look for records that were changed or removed.

    It checks the chain and its index, and prints its head. SESSION, if given, must be in it.
    """
    store = open_store(location)
    found = verify(store, head)
    if not found.problem_count:
        for fault in index_faults(store):
            found.add(fault)
    if session is not None and not found.problem_count:
        record_of(store, session, erased=True)
    if output == "json":
        problems = [problem._asdict() for problem in found.problems]
        show_json({"ok": not found.problem_count, **vars(found), "problems": problems})
    else:
        for problem in found.problems:
            click.echo(visible(problem.message))
        if hidden := found.problem_count - len(found.problems):
            click.echo(f"{hidden:,} more are not shown")
        state = counted(found.problem_count, "problem") if found.problem_count else "all intact"
        kinds = [(found.outcomes, "outcome"), (found.erased, "erased session")]
        among = ", ".join(counted(*kind) for kind in kinds if kind[0])
        records = counted(found.records, "record") + (f" ({among})" if among else "")
        click.echo(f"{records}, {state}\nhead {visible(found.head)}")
    if found.problem_count:
        raise SystemExit(1)


@subcommand("replay")
@click.argument("session", required=False)
@click.option(
    "--with", "playbook", metavar="PLAYBOOK", type=options.PATH,
    help="Show what this playbook would have decided instead.",
)  # fmt: skip
def replay_command(
    session: str | None, location: str | None, output: str, playbook: Path | None
) -> None:
    """Decide stored sessions again, and report any difference. With SESSION, only that one."""
    instead = None if playbook is None else load_playbook(playbook, warn)
    store = open_store(location)
    totals: Counter[str] = Counter(same=0, different=0, refused=0, skipped=0, limited=0, erased=0)

    def counting(entries: Iterable[Replayed]) -> Iterator[Replayed]:
        for entry in entries:
            totals[entry["outcome"]] += 1
            if entry["outcome"] not in ("skipped", "erased"):
                yield entry

    replayed = counting(replay_sessions(store, session, instead))
    if output == "json":
        stream_json("sessions", replayed, totals)
    else:
        noted: Counter[str] = Counter()
        for entry in replayed:
            notes = entry.get("notes", [])
            noted.update(notes)
            # Where the decision differs or is not known, a note may be the reason.
            is_same = entry["outcome"] == "same"
            _show_replay(entry, [note for note in notes if not is_same or noted[note] == 1])
        for note, count in noted.items():
            if count > 1:
                click.echo(visible(f"note, for {count:,} sessions: {note}"))
        names = {"skipped": "skipped (of other playbooks)"}
        parts = ", ".join(f"{count:,} {names.get(n, n)}" for n, count in totals.items() if count)
        click.echo(counted(totals.total(), "session") + (f": {parts}" if parts else ""))
    if totals["different"] or totals["refused"]:
        raise SystemExit(1)
    if instead is not None and not totals["same"]:
        if totals["limited"]:
            raise AuditError(
                "every session lacks something that is never stored, or was not recorded, so none "
                "was compared"
            )
        raise AuditError(f"no session is of the playbook `{instead.plan.id}`, so none was compared")


def _show_replay(entry: Replayed, notes: list[str]) -> None:
    lines = [entry["error"]] if "error" in entry else []
    for each in entry.get("differences", ()):
        before, after = (shorten(json.dumps(each[side]), 200)[1:-1] for side in ("before", "after"))
        lines.append(f"{each['field']}: {before} -> {after}")
    lines += [f"note: {note}" for note in notes]
    if lines:
        click.echo(click.style(visible(f"{entry['session_id']}: {entry['outcome']}"), bold=True))
        click.echo("\n".join(f"  {visible(line)}" for line in lines))


def _brief(entry: dict[str, Any]) -> str:
    if "error" in entry:
        return str(entry["error"])
    inputs = inputs_text(entry["inputs"])
    line = "{ran_at}  {playbook_id} {playbook_version}  {0}  {label}  {route}".format(
        inputs, **entry
    )
    for word, name in (("tags", "tags"), ("assumed", "assumed_rules")):
        if entry[name]:
            line += f"  {word}: {', '.join(entry[name])}"
    if outcome := entry["outcome"]:
        return f"{line}  -> {answer_text(outcome, entry['escalated'])}"
    return f"{line}  second look" if entry["second_look"] else line


COMMANDS = (list_sessions, show_session, verify_chain, replay_command)
