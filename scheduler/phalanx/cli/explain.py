"""`phalanx explain`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from phalanx.cli.answering import Answer, answering
from phalanx.cli.question import Question
from phalanx.cli.views import View, amounts, filter_table, first_rows, some

if TYPE_CHECKING:
    from phalanx.simulate.answers.explain import Explanation

_MOST_CHANGES = 10


@answering
def explain(
    question: Question,
    subject: Annotated[str, Argument(metavar="POD | pg/NAME", help="A pod, or a PodGroup.")],
) -> Answer:
    """Say why a pod or a gang waits, and the smallest change that would start it."""
    from phalanx import simulate

    objects, excluded = question.objects, question.excluded_nodes
    with question.progress("trying the queue"):
        found = simulate.explain(
            objects, subject, question.config, namespace=question.namespace, exclude_nodes=excluded
        )
    return Answer(found, lambda: view_of(found))


def view_of(found: "Explanation") -> View:
    if found.reason:
        yield from (f"{found.subject} waits ({found.reason}):", f"  {found.message}")
    else:
        yield f"{found.subject}: {found.message}."
    if (group := found.group) and group.min_member:
        yield f"Members: {group.min_member} needed, {group.started} started, {group.waiting} waiting."
    yield from first_rows(
        ["pod", "nominated for" if found.state == "preempts" else "node"], found.placements.items()
    )
    if found.victims:
        yield from ("", f"The scheduler would evict {some(found.victims, 10)}.")
    if found.filters:
        yield from ("", f"For {found.pod}, from all {found.nodes:,} nodes:", filter_table(found.filters))
    misses = [(each.node, amounts(each.shortfall), ", ".join(each.reasons)) for each in found.nearest_misses]
    yield from first_rows(["nearest miss", "short of", "why"], misses)
    if changes := [each.text for each in found.smallest_change]:
        yield from (
            "",
            "Smallest change that would start it:",
            *(f"  {text}" for text in changes[:_MOST_CHANGES]),
        )
    if len(changes) > _MOST_CHANGES:
        yield f"  ... and {len(changes) - _MOST_CHANGES:,} more; -o json has them all"
    if found.alternative:
        yield f"Or {found.alternative.text}."
