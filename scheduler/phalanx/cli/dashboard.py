"""`phalanx dashboard`."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli import options
from phalanx.cli.endings import short_command
from phalanx.cli.explain import view_of
from phalanx.cli.output import Table
from phalanx.cli.question import Question

if TYPE_CHECKING:
    from phalanx.manifests import Objects
    from phalanx.simulate.answers.explain import Explanation


def dashboard(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 is any free one.")] = 0,
    sources: options.Sources = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    config_file: options.ConfigFile = None,
    scheduler_names: options.SchedulerNames = None,
) -> None:
    """Serve a read-only page of the nodes, free GPUs, waiting gangs and quotas."""
    question = Question(sources, kubeconfig, context, namespace, config_file, scheduler_names)

    def read() -> "Objects":
        vars(question).pop("objects", None)
        return question.objects

    with short_command(), suppress(KeyboardInterrupt):
        from phalanx.pictures.board import Board
        from phalanx.pictures.server import DashboardServer

        routes: dict[str, Callable[[str], object]] = {
            "latest": lambda _: board.latest(),
            "state": lambda _: board.state(),
            "explain": lambda subject: _parts(board.explain(subject)),
        }
        # The server comes first, so that a taken port or a missing package is told before a long read.
        with DashboardServer(port, routes) as server:
            board = Board(read, question.config, is_live=not sources)
            question.tell_notes()
            print(f"Open {server.url} (Ctrl-C stops it)", flush=True)
            server.serve_forever()


def _parts(found: "Explanation") -> list[object]:
    """The lines and tables that `phalanx explain` prints."""
    return [
        {"headers": part.headers, "rows": list(part.rows)} if isinstance(part, Table) else part
        for part in (*view_of(found), *(f"Note: {note}" for note in found.notes))
        if part
    ]
