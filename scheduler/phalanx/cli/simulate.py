"""`phalanx simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.answering import Answer, answering
from phalanx.cli.output import Table
from phalanx.cli.question import Question
from phalanx.cli.views import View, by_reason, first_rows, percent, some

if TYPE_CHECKING:
    from phalanx.config import Config
    from phalanx.simulate.answers.simulate import Simulation


@answering
def simulate(
    question: Question,
    reschedule: Annotated[bool, Option("--reschedule", help="Place the running pods afresh too.")] = False,
    against: Annotated[
        Path | None, Option(metavar="FILE", help="A second configuration to compare with.")
    ] = None,
    replay: Annotated[bool, Option("--replay", help="Let pods arrive and end on a virtual clock.")] = False,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Save the resulting cluster as a snapshot.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a web page with charts.")] = None,
    terminating_pods: Annotated[
        bool, Option(help="Whether pods that are being deleted keep their room.")
    ] = True,
    node_images: Annotated[bool, Option(help="Whether the images on a node attract pods.")] = True,
    excluded_pods: Annotated[bool, Option(help="Whether the pods of excluded nodes need new nodes.")] = True,
) -> Answer:
    """Place the pending pods, or all pods, under one configuration or two."""
    from phalanx import simulate
    from phalanx.pictures.page import chart_library

    if report:
        chart_library()  # If it is missing, say so before the work.
    config, second = question.config, question.load_config(against) if against else None
    options = simulate.Options(
        exclude_nodes=question.excluded_nodes,
        ignore_pods_on_excluded_nodes=not excluded_pods,
        scheduled_pods=not reschedule,
        terminating_pods=terminating_pods,
        node_images=node_images,
        save_to=save,
    )
    objects = question.objects.only(question.kinds) if save else question.objects
    with question.progress("replaying jobs" if replay else "placing pods") as advance:
        found = simulate.simulate(objects, config, options, against=second, timed=replay, progress=advance)
    titles = ["--config" if question.config_file else "default", "--against"]
    if report:
        _write_report(report, found, config, [question.config_file, against])
    return Answer(found, lambda: _view(found, titles))


def _write_report(file: Path, found: "Simulation", config: "Config", files: list[Path | None]) -> None:
    from phalanx.manifests.saving import write_atomically
    from phalanx.pictures.report import report_page

    titles = [each.name if each else "default" for each in files]
    if titles[0] == titles[1]:
        titles = [str(each or "default") for each in files]
    figures = [_figures(each) for each in (found, found.against) if each]
    write_atomically(file, [report_page(found, config, titles, figures)])


def _view(found: "Simulation", titles: list[str]) -> View:
    columns = [_figures(each) for each in (found, found.against) if each]
    rows = [(name, *(column.get(name, "") for column in columns)) for name in columns[0]]
    yield Table(["configuration", *titles[: len(columns)]], rows)
    if found.timeline:
        jobs = [
            (each.name, *map(_time, (each.arrived, each.started, each.finished)))
            for each in found.timeline.jobs
        ]
        yield from first_rows(["job", "arrived", "started", "finished"], jobs)
    elif found.against is None:
        yield from first_rows(["pod", "node"], found.placements.items())
    yield from by_reason("unplaced", found.unplaced)
    if found.against:
        yield from by_reason(f"unplaced ({titles[1]})", found.against.unplaced)
    if found.evicted:
        yield from ("", f"Evicted: {some(found.evicted, 20)}")


def _figures(found: "Simulation") -> dict[str, str]:
    figures = {
        "placed": len(found.placements),
        "unplaced": len(found.unplaced),
        "evicted": len(found.evicted),
    }
    texts = {name: f"{number:,}" for name, number in figures.items()}
    if timeline := found.timeline:
        times = {
            "makespan": timeline.makespan,
            "mean wait": timeline.mean_wait,
            "longest wait": timeline.longest_wait,
        }
        used = {
            f"mean utilisation of {name}": percent(each) for name, each in timeline.mean_utilisation.items()
        }
        return texts | {name: _time(seconds) for name, seconds in times.items()} | used
    usage = found.usage
    texts["nodes used"] = f"{usage.nodes_used:,} of {usage.nodes:,}"
    for title, shares in (("utilisation", usage.utilisation), ("fragmentation", usage.fragmentation)):
        texts |= {f"{title} of {name}": percent(each) for name, each in shares.items()}
    return texts


def _time(seconds: float | None) -> str:
    if seconds is None:
        return "never"
    minutes, rest = divmod(round(abs(seconds)), 60)
    return f"{'-' if seconds < 0 else ''}{minutes // 60}:{minutes % 60:02}:{rest:02}"
