"""`playbookc lsp`"""

import gc

import click


@click.command("lsp")
# Some editors add this flag to every server's command.
@click.option("--stdio", is_flag=True, expose_value=False, help="Accepted, and always so.")
def command() -> None:
    """Serve an editor, over standard input and output."""
    from playbookc.author.lsp.server import Server

    server = Server()
    # Else the collector pauses an edit now and then, to go through every imported object.
    gc.freeze()
    server.start_io()
