"""`phalanx compress`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.answering import Answer, answering
from phalanx.cli.question import Question
from phalanx.cli.views import View, by_reason, first_rows, some

if TYPE_CHECKING:
    from phalanx.simulate.answers.compress import Compression


@answering
def compress(
    question: Question,
    allow: Annotated[
        list[str] | None,
        Option(
            metavar="WHAT,...",
            help="Remove nodes in spite of: tainted, not-ready, control-plane, static-pods, local-storage.",
        ),
    ] = None,
    max_limit: Annotated[
        int, Option(min=0, metavar="N", help="Remove at most this many; 0 is no limit.")
    ] = 0,
) -> Answer:
    """List the nodes that can go, emptiest first, and the moves that free them. Changes nothing."""
    from phalanx import simulate

    waived = [word.strip() for given in allow or () for word in given.split(",")]
    objects, excluded = question.objects, question.excluded_nodes
    with question.progress("trying nodes") as advance:
        found = simulate.compress(
            objects,
            question.config,
            allow=waived,
            max_limit=max_limit,
            exclude_nodes=excluded,
            progress=advance,
        )
    return Answer(found, lambda: _view(found))


def _view(found: "Compression") -> View:
    total = len(found.nodes) + len(found.kept)
    yield f"{len(found.nodes):,} of {total:,} nodes can go" + (
        f": {some(found.nodes, 20)}." if found.nodes else "."
    )
    yield from first_rows(
        ["move", "from", "to"], ((each.pod, each.source, each.target) for each in found.moves)
    )
    yield from by_reason("stays", found.kept)
