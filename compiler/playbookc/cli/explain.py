"""`playbookc explain`"""

import re
from dataclasses import asdict
from textwrap import fill, indent

import click

from playbook_compiler.codes import SEVERITIES
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbookc.cli.options import format_option
from playbookc.cli.output import show_json
from playbookc.explanations import Example, Explanation, explanation_of
from playbookc.reports.result_words import REASONS
from playbookc.reports.terminal.diagnostics import render_code

_WIDTH = 80


@click.command("explain")
@click.argument("code", required=False)
@format_option()
def command(code: str | None, output: str) -> None:
    """Say what a diagnostic's code means, or list all codes."""
    if code is None:
        _list_codes(output)
    elif output == "json":
        show_json(asdict(_look_up(code)))
    else:
        click.echo(_render(_look_up(code)))


def _list_codes(output: str) -> None:
    explanations = [explanation_of(code) for code in sorted(SEVERITIES)]
    if output == "json":
        show_json({"codes": [asdict(each) for each in explanations]})
        return
    width = max(map(len, SEVERITIES))
    for each in explanations:
        click.echo(f"{each.code:<{width}}  {each.severity:<7}  {each.summary}")
    click.echo("\nFor an example of one, run `playbookc explain CODE`.")


def _look_up(typed: str) -> Explanation:
    pasted = re.search(r"\[(.+)\]", typed)  # as in `error[syntax]:`
    code = (pasted[1] if pasted else typed).lower().replace("_", "-")
    if code in SEVERITIES:
        return explanation_of(code)
    if reason := REASONS.get(code.strip("()").replace("-", "_")):
        raise PlaybookError(f"{shorten(typed)} is not a code, but a reason for review: {reason}")
    near = closest(code, SEVERITIES) or next((c for c in SEVERITIES if code in c.split("-")), None)
    help = f"did you mean `{near}`?" if near else "`playbookc explain` lists them all"
    raise PlaybookError(f"there is no code {shorten(typed)}; {help}")


def _render(explanation: Explanation) -> str:
    parts = [
        f"{render_code(explanation.severity, explanation.code)}: {explanation.summary}",
        fill(explanation.why, _WIDTH, break_on_hyphens=False, break_long_words=False),
        click.style(f"This gives the {explanation.severity}:", bold=True),
        *_snippets(explanation.failing),
        click.style("Mended:", bold=True),
        *_snippets(explanation.mended),
    ]
    if explanation.severity == "warning" and explanation.code != "unused-ignore":
        parts.append(
            "If it is what you meant, end the line with this comment (in SQL, use `--` for `#`):"
            f"\n\n    # playbookc: ignore {explanation.code}"
        )
    return "\n\n".join(parts)


def _snippets(example: Example) -> list[str]:
    saved = "" if example.encoding == Example.encoding else f", saved as {example.encoding}"
    return [
        f"  (there is no {name})"
        if text is None
        else f"  in {name}{saved}\n{indent(text.rstrip(), '    ')}"
        for name, text in example.files.items()
    ]
