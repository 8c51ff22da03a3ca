"""What the lists of `playbookc audit` print in common."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import click

from playbook_runtime.errors import shorten


def inputs_text(inputs: Mapping[str, Any]) -> str:
    """Return a case's inputs, each cut short."""
    return " ".join(
        f"{name}={shorten(json.dumps(x) if isinstance(x, list) else x, 40)[1:-1]}"
        for name, x in inputs.items()
        if x is not None
    )


def answer_text(outcome: Mapping[str, Any], is_escalation: bool = False) -> str:
    """Return, for example, "UNSURE by kim (escalated)"."""
    return f"{outcome['label']} by {outcome['by']}" + (" (escalated)" if is_escalation else "")


def stream_json(name: str, entries: Iterable[Mapping[str, Any]], totals: Mapping[str, Any]) -> None:
    """Print one JSON object without holding its entries. `totals` is read once they end."""
    opening, count = f'{{"{name}": [', 0
    # Nothing is printed before the first entry, so that an early error leaves no broken JSON.
    for count, entry in enumerate(entries, 1):
        click.echo(f"{opening if count == 1 else ','}\n  {json.dumps(entry)}", nl=False)
    click.echo(f"{'' if count else opening}\n], {json.dumps(totals)[1:]}")
