"""Times attempts and extension points from outside, since the engine reads no clock."""

# Methods are replaced by assignment, so that mypy still checks their names.
# mypy: disable-error-code="method-assign"

from collections.abc import Awaitable, Callable, Collection, Iterator
from functools import cache
from time import perf_counter
from typing import Any, TypeVar

from prometheus_client import Histogram

from phalanx.engine.engine import Engine
from phalanx.engine.trial import RefusedError
from phalanx.engine.units import Unit
from phalanx.framework import Code, CycleState, Point, Status, Steps
from phalanx.framework.runtime import Framework
from phalanx.model import Pod
from phalanx.operator.metrics import Metrics

_Method = TypeVar("_Method", bound=Callable[..., object])

_STATUS_LABELS = {
    Code.UNSCHEDULABLE: "Unschedulable",
    Code.UNRESOLVABLE: "UnschedulableAndUnresolvable",
    Code.BLOCKED: "UnschedulableAndUnresolvable",
}


def time_extension_points(framework: Framework, metrics: Metrics) -> None:
    def wrap(point: Point, method: _Method, timed: Callable[..., Any] = _timed) -> _Method:
        label = point[0].upper() + point[1:]
        histogram = cache(lambda status: metrics.point_duration.labels(label, status, framework.name))
        return timed(method, histogram) if framework.at[point] else method

    filtering, scoring = framework.filtering, framework.scoring
    filtering.pre_filter = wrap(Point.PRE_FILTER, filtering.pre_filter)
    filtering.feasible = wrap(Point.FILTER, filtering.feasible)
    scoring.best = wrap(Point.SCORE, scoring.best)
    framework.post_filter = wrap(Point.POST_FILTER, framework.post_filter)
    framework.post_filter_gang = wrap(Point.POST_FILTER, framework.post_filter_gang, _timed_steps)
    framework.reserve = wrap(Point.RESERVE, framework.reserve)
    framework.permit = wrap(Point.PERMIT, framework.permit)
    framework.pre_bind = wrap(Point.PRE_BIND, framework.pre_bind, _timed_async)
    framework.bind = wrap(Point.BIND, framework.bind, _timed_async)
    framework.post_bind = wrap(Point.POST_BIND, framework.post_bind, _timed_async)


def time_attempts(engine: Engine, metrics: Metrics) -> None:
    """An attempt ends in a bind's answer or in a refusal, however many searches and plans it tried."""
    histogram, cycle = cache(metrics.attempt_duration.labels), engine.cycle
    run, refuse, blame = cycle.run, cycle.refusals.refuse, cycle.refusals.blame
    began = 0.0

    def begin(unit: Unit) -> Iterator[None]:
        nonlocal began
        began = perf_counter()
        return run(unit)

    def end(result: str, pods: Collection[Pod]) -> None:
        if first := next(iter(pods), None):
            histogram(result, first.spec.scheduler_name).observe(perf_counter() - began)

    def end_refused(unit: Unit, pods: Collection[Pod], status: Status, *args: Any) -> None:
        end("error" if status.code is Code.ERROR else "unschedulable", pods)
        refuse(unit, pods, status, *args)

    def end_failed(unit: Unit, pods: Collection[Pod], error: Exception) -> None:
        is_refusal = isinstance(error, RefusedError) and error.status.code is not Code.ERROR
        end("unschedulable" if is_refusal else "error", pods)
        blame(unit, pods, error)

    def time_binds(framework: Framework) -> None:
        reserve, bind = framework.reserve, framework.bind

        def note_beginning(state: CycleState, pod: Pod, node_name: str) -> Status | None:
            state.began = began
            return reserve(state, pod, node_name)

        async def end_bound(state: CycleState, *args: Any) -> Status | None:
            result = "error"
            try:
                refusal = await bind(state, *args)
                result = "error" if refusal else "scheduled"
                return refusal
            finally:
                histogram(result, framework.name).observe(perf_counter() - state.began)

        vars(framework).update(reserve=note_beginning, bind=end_bound)

    vars(cycle).update(run=begin)
    vars(cycle.refusals).update(refuse=end_refused, blame=end_failed)
    for framework in engine.shared.frameworks.values():
        time_binds(framework)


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


def _timed_steps(run: Callable[..., Steps[Any]], histogram: Callable[[str], Histogram]) -> Callable[..., Any]:
    def timed(*args: Any) -> Steps[Any]:
        status, start = "Error", perf_counter()
        try:
            answer = yield from run(*args)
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
