"""How the commands that own a sandbox end."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def sandbox_command() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C, so that both unwind, and report a sandbox's failure without a traceback."""
    from phalanx.testing.sandbox import SandboxError

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except SandboxError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
