"""`phalanx scale-up`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.answering import Answer, answering
from phalanx.cli.options import NodeFiles, Texts
from phalanx.cli.question import Question
from phalanx.cli.views import View, by_reason, first_rows, percent

if TYPE_CHECKING:
    from phalanx.simulate.answers.scale_up import ScaleUp


@answering
def scale_up(
    question: Question,
    node: NodeFiles = None,
    like: Annotated[
        Texts, Option(metavar="NODE", help="A node of the cluster as a template. May be repeated.")
    ] = None,
    bypassed_scheduler: Annotated[
        Texts, Option(metavar="NAME", help="Count its pods before it has refused them. May be repeated.")
    ] = None,
    max_limit: Annotated[
        int, Option(min=0, metavar="N", help="The most nodes to add; 0 is no limit.")
    ] = 1000,
) -> Answer:
    """Count the copies of a template node that the pending pods and gangs need."""
    from phalanx import simulate
    from phalanx.manifests import InputError, read_nodes
    from phalanx.model import NODES

    if not (node or like):
        raise InputError("", "name a template with --node FILE or --like NODE")
    if "-" in (node or ()) and "-" in (question.sources or ()):
        raise InputError("--node", "standard input is already taken by --from")
    templates = [each for file in node or () for each in read_nodes([file], question.objects)]
    for name in like or ():
        if (template := question.objects.manifest(NODES, name.removeprefix("node/"))) is None:
            raise InputError("--like", f"there is no Node {name}")
        templates.append(template)
    objects, excluded = question.objects, question.excluded_nodes
    with question.progress("placing pods") as advance:
        found = simulate.scale_up(
            objects,
            templates,
            question.config,
            bypassed=bypassed_scheduler or (),
            max_limit=max_limit,
            exclude_nodes=excluded,
            progress=advance,
        )
    return Answer(found, lambda: _view(found), not found.estimates[0].unplaced)


def _view(found: "ScaleUp") -> View:
    best = found.estimates[0]
    yield f"New nodes: {found.new_nodes:,}, like {found.template}."
    yield f"Pending pods: {found.pending:,}, of which the existing nodes take {found.fit_existing_nodes:,}."
    rows = [
        (
            *(each.template, each.new_nodes, len(each.placements), len(each.unplaced), each.daemon_pods),
            ", ".join(f"{resource} {percent(used)}" for resource, used in each.usage.utilisation.items()),
        )
        for each in found.estimates
    ]
    yield from first_rows(["template", "new nodes", "placed", "unplaced", "daemon pods", "utilisation"], rows)
    yield from by_reason("unplaced", best.unplaced)
