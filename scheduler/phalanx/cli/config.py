"""`phalanx config`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def config(
    file: Annotated[
        Path | None,
        typer.Option("--config", metavar="FILE", help="A KubeSchedulerConfiguration, in YAML or JSON."),
    ] = None,
    scheduler_names: Annotated[
        list[str] | None,
        typer.Option("--scheduler-name", metavar="NAME", help="A schedulerName to serve. May be repeated."),
    ] = None,
    output: Annotated[Literal["yaml", "json"], typer.Option("--output", "-o", help="The format.")] = "yaml",
) -> None:
    """Check a configuration, and print it with every default filled in."""
    import json

    import yaml

    from phalanx.config import ConfigError, document_of, load_config

    try:
        effective = load_config(file, scheduler_names or ())
    except ConfigError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    document, withheld = document_of(effective)
    for note in (*effective.notes, *withheld):
        typer.echo(f"Note: {note}", err=True)
    text = json.dumps(document, indent=2) if output == "json" else yaml.safe_dump(document, sort_keys=False)
    typer.echo(text.rstrip())
