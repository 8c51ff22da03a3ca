"""`playbookc build`"""

from contextlib import suppress
from pathlib import Path

import click

from playbook_compiler.catalog.lock import format_lock, read_lock
from playbook_compiler.diagnostics import Report, in_order
from playbook_compiler.pipeline import Analysis
from playbook_compiler.source import Files
from playbook_runtime import Bundle, BundleError
from playbook_runtime.errors import PlaybookError
from playbook_runtime.files import write_atomically
from playbookc.cli.options import PATH, format_option
from playbookc.cli.output import show_diagnostics, show_json, warn
from playbookc.project.versions import reused_versions
from playbookc.project.workspace import analyse_playbook, find_playbooks
from playbookc.reports.terminal.diagnostics import tally


@click.command("build")
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=PATH)
@click.option(
    "--out", "-o", "folder", metavar="DIR", required=True, type=PATH, help="Where bundles go."
)
@click.option("--check", is_flag=True, help="Write nothing; fail if an output is missing or stale.")
@format_option()
def command(paths: tuple[Path, ...], folder: Path, check: bool, output: str) -> None:
    """Compile playbooks to bundles. Their queries are recorded in playbookc.lock."""
    analyses = [analyse_playbook(path) for path in find_playbooks(paths or [Path()])]
    diagnostics = in_order(d for analysis in analyses for d in analysis.diagnostics)
    failed = any(analysis.report.has_errors for analysis in analyses)
    contents = {} if failed else _bundles(analyses, folder) | _locks(analyses)
    states = {path: _state(path, content) for path, content in contents.items()}
    warnings = []
    for path, state in states.items():
        if state == "out of date" and path.name.endswith(".bundle.json"):
            with suppress(BundleError):  # a damaged bundle has no version to compare
                warnings += reused_versions(
                    [Bundle.from_bytes(contents[path])], [Bundle.load(path)]
                )
        if state != "up to date" and not check:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, contents[path], public=True)
            states[path] = "written"
    drifted = {"missing", "out of date"} & set(states.values())
    for warning in warnings:
        warn(warning)
    if output == "json":
        outputs = [{"path": str(path), "state": state} for path, state in states.items()]
        found = [each.to_dict() for each in diagnostics]
        show_json({"diagnostics": found, "outputs": outputs, "warnings": warnings})
    else:
        show_diagnostics(diagnostics)
        for path, state in states.items():
            click.echo(f"{state:<12}{path}")
        if failed:
            click.echo(f"Nothing was built: {tally(diagnostics)}")
        elif drifted:
            click.echo("Run this command without --check to bring them up to date.")
    if failed or drifted:
        raise SystemExit(1)


def _bundles(analyses: list[Analysis], folder: Path) -> dict[Path, bytes]:
    if folder.exists() and not folder.is_dir():
        raise PlaybookError(f"{folder}: is a file, but -o needs a folder")
    bundles, sources = {}, dict[str, Path]()
    for analysis in analyses:
        bundle, source = analysis.bundle(), analysis.project.playbook
        # Some file systems do not tell capitals from small letters.
        if (first := sources.setdefault(bundle.plan.id.lower(), source)) != source:
            raise PlaybookError(
                f"{first} and {source} have the same use_case_id, `{bundle.plan.id}`"
            )
        bundles[folder / f"{bundle.plan.id}.bundle.json"] = bundle.to_bytes()
    return bundles


def _locks(analyses: list[Analysis]) -> dict[Path, bytes]:
    """Add to each lock file. Versions no longer in use stay, so that they cannot be reused."""
    locks: dict[Path, dict[str, str]] = {}
    for analysis in analyses:
        if analysis.catalog is not None and analysis.catalog.digests:
            path = analysis.project.lock
            if path not in locks:
                locks[path] = read_lock(path, Files(), Report())
            locks[path] |= analysis.catalog.digests
    return {path: format_lock(digests) for path, digests in locks.items()}


def _state(path: Path, content: bytes) -> str:
    if not path.exists():
        return "missing"
    # A checkout on Windows may have changed the line ends.
    return "up to date" if path.read_bytes().replace(b"\r\n", b"\n") == content else "out of date"
