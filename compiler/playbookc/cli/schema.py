"""`playbookc schema`"""

from pathlib import Path

import click

from playbook_runtime.files import write_atomically
from playbookc.actions.schemas import MODELS, schema_text
from playbookc.cli.options import PATH


@click.command("schema")
@click.argument("kind", type=click.Choice(list(MODELS)), required=False)
@click.option(
    "--out", "-o", "folder", metavar="DIR", type=PATH, help="Write KIND.schema.json here."
)
@click.option("--format", type=click.Choice(["json"]), expose_value=False, hidden=True)
def command(kind: str | None, folder: Path | None) -> None:
    """Print a JSON Schema: by default, that of playbooks. With --out alone, write them all."""
    if folder is None:
        click.echo(schema_text(kind or "playbook"), nl=False)
        return
    folder.mkdir(parents=True, exist_ok=True)
    for name in [kind] if kind else MODELS:
        write_atomically(folder / f"{name}.schema.json", schema_text(name).encode(), public=True)
