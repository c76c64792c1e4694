"""The extension points by the names that configuration files use."""

from enum import StrEnum

from phalanx.framework import plugin


class Point(StrEnum):
    PRE_ENQUEUE = "preEnqueue"
    QUEUE_SORT = "queueSort"
    PRE_FILTER = "preFilter"
    FILTER = "filter"
    POST_FILTER = "postFilter"
    PRE_SCORE = "preScore"
    SCORE = "score"
    RESERVE = "reserve"
    PERMIT = "permit"
    PRE_BIND = "preBind"
    BIND = "bind"
    POST_BIND = "postBind"


INTERFACES: dict[Point, type[plugin.Plugin]] = {
    Point.PRE_ENQUEUE: plugin.PreEnqueuePlugin,
    Point.QUEUE_SORT: plugin.QueueSortPlugin,
    Point.PRE_FILTER: plugin.AtPreFilter,
    Point.FILTER: plugin.FilterPlugin,
    Point.POST_FILTER: plugin.PostFilterPlugin,
    Point.PRE_SCORE: plugin.PreScorePlugin,
    Point.SCORE: plugin.ScorePlugin,
    Point.RESERVE: plugin.ReservePlugin,
    Point.PERMIT: plugin.PermitPlugin,
    Point.PRE_BIND: plugin.PreBindPlugin,
    Point.BIND: plugin.BindPlugin,
    Point.POST_BIND: plugin.PostBindPlugin,
}
