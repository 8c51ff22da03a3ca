"""`playbookc workbench`"""

import os
import signal
import threading
import webbrowser
from importlib.util import find_spec
from pathlib import Path

import click

from playbook_compiler.project import PLAYBOOK_ENDINGS, Project, is_playbook
from playbook_runtime.errors import PlaybookError
from playbookc.cli import options
from playbookc.operate.service.address import listen
from playbookc.project.workspace import find_files


@click.command("workbench")
@click.argument("path", default=".", type=options.PATH)
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=0,
    help="The default is a free one.",
)  # fmt: skip
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--until-input-closes", is_flag=True,
    help="Stop when standard input closes, so as not to outlive the program that started this.",
)  # fmt: skip
def command(path: Path, port: int, no_browser: bool, until_input_closes: bool) -> None:
    """Write, try and save a project's rules in the browser.

    PATH is a project's folder or one of its playbooks. An empty folder begins from your data.
    """
    if not all(map(find_spec, ("filelock", "nicegui", "watchfiles"))):
        raise PlaybookError("the workbench needs an extra; install `playbookc[workbench]`")
    path = path.resolve()
    if not (path.is_dir() or (path.is_file() and is_playbook(path))):
        raise PlaybookError(f"{path} is neither a folder nor a playbook")
    first = next(iter(find_files([path], PLAYBOOK_ENDINGS)), None)
    # Settings above a playbook make it part of a larger project. An empty folder is a new one.
    settings = first and Project.near(path).settings
    root = settings.parent if settings else path if path.is_dir() else path.parent

    def ready(url: str, once: str) -> None:
        click.echo(f"Listening on {url}")
        if until_input_closes:
            threading.Thread(target=_stop_when_input_closes, daemon=True).start()
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[once], daemon=True).start()

    with listen("127.0.0.1", port, "--port, or give none") as listener:
        from playbookc.author.workbench.server import serve

        serve(root, first, listener, ready)


def _stop_when_input_closes() -> None:
    while os.read(0, 4096):  # not through `sys.stdin`, whose lock Python wants at exit
        pass
    os.kill(os.getpid(), signal.SIGINT)
