"""A simulation as one page that needs no other file."""

from collections.abc import Mapping, Sequence

from phalanx.config import Config
from phalanx.pictures.page import build_page
from phalanx.pictures.resources import accelerators_first
from phalanx.simulate import Timeline
from phalanx.simulate.answers.simulate import Simulation
from phalanx.simulate.timeline import JobRun

Span = tuple[str, float, float | None]
"""A job's state, from when, and until when; None is for ever."""


def report_page(
    found: Simulation, config: Config, titles: Sequence[str], figures: Sequence[Mapping[str, str]]
) -> bytes:
    """There is a title, and a column of figures, for each configuration."""
    runs = [
        {
            "title": title,
            "figures": column,
            "usage": each.usage,
            "unplaced": _by_reason(each.unplaced),
            "timeline": each.timeline and _timeline(each.timeline),
        }
        for each, title, column in zip(filter(None, (found, found.against)), titles, figures, strict=False)
    ]
    resources = accelerators_first(found.usage.utilisation, config)
    return build_page("report", {"runs": runs, "resources": resources, "notes": found.notes}).html


def _by_reason(unplaced: Mapping[str, str]) -> list[tuple[str, int, str]]:
    """The first pod, the number of pods and the reason, the commonest first."""
    pods: dict[str, list[str]] = {}
    for pod, reason in unplaced.items():
        pods.setdefault(reason, []).append(pod)
    return sorted(((each[0], len(each), reason) for reason, each in pods.items()), key=lambda row: -row[1])


def _timeline(timeline: Timeline) -> dict[str, object]:
    samples = timeline.samples
    return {
        "makespan": timeline.makespan,
        "times": [each.time for each in samples],
        "waiting": [each.waiting for each in samples],
        "utilisation": {
            resource: [round(each.requested[resource] / offered, 4) for each in samples]
            for resource, offered in timeline.allocatable.items()
        },
        "jobs": [{"name": job.name, "pods": job.pods, "spans": _spans(job)} for job in timeline.jobs],
    }


def _spans(job: JobRun) -> list[Span]:
    arrived = max(job.arrived, 0)
    if job.started is None:
        return [("waiting", arrived, None)]
    first = arrived + (job.wait or 0) if job.evictions else max(job.started, 0)
    spans: list[Span] = [("waiting", arrived, first)] if job.wait else []
    if job.evictions and job.finished is None and not job.placements:
        return [*spans, ("evicted", first, None)]
    if job.evictions and job.started > first:
        spans.append(("evicted", first, job.started))
    return [*spans, ("running", max(job.started, 0), job.finished)]
