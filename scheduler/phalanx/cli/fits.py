"""`phalanx fits`."""

from typing import TYPE_CHECKING

from phalanx.cli.answering import Answer, answering
from phalanx.cli.options import PodFiles, PodsFromCluster
from phalanx.cli.question import Question
from phalanx.cli.views import View, filter_table, first_rows, some

if TYPE_CHECKING:
    from phalanx.simulate.answers.fits import Fits


@answering
def fits(question: Question, pod: PodFiles = None, like: PodsFromCluster = None) -> Answer:
    """Show where a pod or a gang fits now, and which plugin refuses the other nodes."""
    from phalanx import simulate

    templates, excluded = question.templates(pod, like), question.excluded_nodes
    with question.progress("trying the nodes"):
        found = simulate.fits(question.objects, templates, question.config, exclude_nodes=excluded)
    return Answer(found, lambda: _view(found), found.fits)


def _view(found: "Fits") -> View:
    for index, each in enumerate(found.workloads):
        if index:
            yield ""
        if not each.fits:
            yield f"{each.name} does not fit: {each.message}"
        elif each.is_gang:
            yield f"{each.name} fits, with {len(each.placements)} of its pods:"
            yield from first_rows(["pod", "node"], each.placements.items())
            if each.message:
                yield f"The others would wait: {each.message}"
        else:
            yield f"{each.name} fits on {some(each.nodes, 20)}."
            yield f"The scheduler would choose {next(iter(each.placements.values()))}."
        if refusing := [step for step in each.filters if step.refused]:
            yield from ("", "For one member by itself:") if each.is_gang else [""]
            yield filter_table(refusing)
