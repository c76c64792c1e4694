"""Times a profile's extension points from outside, since the framework reads no clock."""

from collections.abc import Awaitable, Callable
from functools import cache
from time import perf_counter
from typing import Any

from prometheus_client import Histogram

from phalanx.framework import Code, CycleState, Diagnosis, Point, Status
from phalanx.framework.runtime import Framework
from phalanx.model import Pod
from phalanx.operator.metrics import Metrics

_STATUS_LABELS = {
    Code.UNSCHEDULABLE: "Unschedulable",
    Code.UNRESOLVABLE: "UnschedulableAndUnresolvable",
    Code.BLOCKED: "UnschedulableAndUnresolvable",
}


def time_extension_points(framework: Framework, metrics: Metrics) -> None:
    attempt = cache(lambda result: metrics.attempt_duration.labels(result, framework.name))

    def wrap(point: Point, owner: object, method: str, timed: Callable[..., object]) -> None:
        label = point[0].upper() + point[1:]
        histogram = cache(lambda status: metrics.point_duration.labels(label, status, framework.name))
        if framework.at[point]:
            setattr(owner, method, timed(getattr(owner, method), histogram))

    wrap(Point.PRE_FILTER, framework.filtering, "pre_filter", _timed)
    wrap(Point.FILTER, framework.filtering, "feasible", _timed)
    wrap(Point.POST_FILTER, framework, "post_filter", _timed)
    wrap(Point.POST_FILTER, framework, "post_filter_gang", _timed)
    wrap(Point.SCORE, framework.scoring, "best", _timed)
    wrap(Point.RESERVE, framework, "reserve", _timed)
    wrap(Point.PERMIT, framework, "permit", _timed)
    for point, method in ((Point.PRE_BIND, "pre_bind"), (Point.BIND, "bind"), (Point.POST_BIND, "post_bind")):
        wrap(point, framework, method, _timed_async)

    pre_filter, diagnose, bind = framework.pre_filter, framework.diagnose, framework.bind

    def begin(state: CycleState, pod: Pod) -> Status | None:
        state.began = perf_counter()
        return pre_filter(state, pod)

    def end_refused(state: CycleState, pod: Pod) -> Diagnosis:
        diagnosis = diagnose(state, pod)
        attempt("unschedulable").observe(perf_counter() - state.began)
        return diagnosis

    async def end_bound(state: CycleState, *args: Any) -> Status | None:
        result = "error"
        try:
            refusal = await bind(state, *args)
            result = "error" if refusal else "scheduled"
            return refusal
        finally:
            attempt(result).observe(perf_counter() - state.began)

    vars(framework).update(pre_filter=begin, diagnose=end_refused, bind=end_bound)


def _timed(run: Callable[..., Any], histogram: Callable[[str], Histogram]) -> Callable[..., Any]:
    def timed(*args: Any, **options: Any) -> Any:
        status, start = "Error", perf_counter()
        try:
            answer = run(*args, **options)
            status = _label(answer)
            return answer
        finally:
            histogram(status).observe(perf_counter() - start)

    return timed


def _timed_async(
    run: Callable[..., Awaitable[Any]], histogram: Callable[[str], Histogram]
) -> Callable[..., Any]:
    async def timed(*args: Any) -> Any:
        status, start = "Error", perf_counter()
        try:
            answer = await run(*args)
            status = _label(answer)
            return answer
        finally:
            histogram(status).observe(perf_counter() - start)

    return timed


def _label(answer: object) -> str:
    return _STATUS_LABELS.get(answer.code, "Error") if isinstance(answer, Status) else "Success"
