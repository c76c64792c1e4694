"""`phalanx capacity`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.answering import Answer, answering
from phalanx.cli.options import PodFiles, PodsFromCluster
from phalanx.cli.question import Question
from phalanx.cli.views import View, amounts, first_rows

if TYPE_CHECKING:
    from phalanx.simulate.answers.capacity import Capacity


@answering
def capacity(
    question: Question,
    pod: PodFiles = None,
    like: PodsFromCluster = None,
    mix: Annotated[
        bool, Option("--mix", help="Count sets of all the workloads, each with its replicas.")
    ] = False,
    max_limit: Annotated[
        int, Option(min=0, metavar="N", help="Stop at this many copies; 0 is no limit.")
    ] = 0,
) -> Answer:
    """Count how many more copies of a pod or a gang fit, where, and what stops the next."""
    from phalanx import simulate

    templates, excluded = question.templates(pod, like), question.excluded_nodes
    with question.progress("placing copies") as advance:
        found = simulate.capacity(
            question.objects,
            templates,
            question.config,
            mix=mix,
            max_limit=max_limit,
            exclude_nodes=excluded,
            progress=advance,
        )
    return Answer(found, lambda: _view(found), any(each.replicas for each in found.counts))


def _view(found: "Capacity") -> View:
    for index, each in enumerate(found.counts):
        if index:
            yield ""
        pods = f" ({each.pods:,} pods)" if each.pods != each.replicas else ""
        yield f"{each.name}: room for {each.replicas:,} more{pods}."
        yield f"Each requests {amounts(each.requests)}."
        yield f"{each.stop_reason}: {each.message}"
        yield from first_rows(["node", "pods"], sorted(each.nodes.items(), key=lambda row: -row[1]))
