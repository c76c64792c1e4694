"""Tells, at a small part of the cost of a try, that a parked unit would only be refused again."""

from collections.abc import Hashable, Mapping
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from phalanx.cluster.arrays import Ints
from phalanx.cluster.changes import Change, Freed
from phalanx.engine.units import Unit
from phalanx.framework.plugin import PostFilterPlugin
from phalanx.framework.points import Point
from phalanx.framework.rationing import CappingPlugin, RationingPlugin
from phalanx.framework.room import SizingPlugin
from phalanx.framework.shared import Shared
from phalanx.model import Pod

_ALSO_MAKE_ROOM = frozenset({Change.NODE_ADDED, Change.NODE_ALLOCATABLE, Change.POD_RESIZED})


class Verdict(Enum):
    WORTH_A_TRY = auto()
    NOT_THIS_ONE = auto()
    NONE_LIKE_IT = auto()
    """Nor any other pod of its namespace and spec that waits for the same changes."""


class _Judges(NamedTuple):
    capping: CappingPlugin | None
    sizing: list[SizingPlugin]
    rationing: RationingPlugin | None
    post_filters: list[PostFilterPlugin]
    without_a_node: Verdict


class Outlook:
    def __init__(self, shared: Shared) -> None:
        self._shared, self._snapshot = shared, shared.cache.snapshot
        self._judges: dict[str, _Judges] = {}
        self.known: dict[Hashable, bool] = {}
        """Which cases have no node. Empty it whenever the cluster may have changed."""

    def of(self, unit: Unit) -> Verdict:
        try:
            return self._judge(unit) if self._is_plain(unit) else Verdict.WORTH_A_TRY
        except Exception as error:
            self._shared.on_error(error)
            return Verdict.WORTH_A_TRY

    def _is_plain(self, unit: Unit) -> bool:
        """Whether its leader stands for all its pods, and no room is being made for it."""
        pods, nominator = unit.pods.values(), self._shared.nominator
        if unit.is_gated or unit.victims or (nominator.by_node and any(map(nominator.node_of, pods))):
            return False
        return len(pods) == 1 or all(pod.spec is unit.leader.spec for pod in pods)

    def _judge(self, unit: Unit) -> Verdict:
        pod = unit.leader
        judges = self._judges.get(pod.spec.scheduler_name) or self._find_judges(pod)
        capping, sizing, rationing, post_filters, without_a_node = judges
        if capping and capping.is_capped(pod):
            # One that was refused for something else has to be told, and to wait for other changes.
            return Verdict.NONE_LIKE_IT if unit.wakes == capping.wakes_on else Verdict.WORTH_A_TRY
        for plugin in post_filters:
            if plugin.needs_refusal(pod):
                return Verdict.WORTH_A_TRY
        known, case = self.known, (pod.spec, unit.wakes)
        if (has_no_node := known.get(case)) is None:
            has_no_node = known[case] = self._has_no_node(unit, sizing, {})
        if has_no_node:
            return without_a_node
        if rationing is None or (ration := rationing.ration(pod)) is None:
            return Verdict.WORTH_A_TRY
        if (rationed := (case, rationing)) not in known:
            known[rationed] = rationing.wakes_on <= unit.wakes and self._has_no_node(unit, sizing, ration)
        return Verdict.NOT_THIS_ONE if known[rationed] else Verdict.WORTH_A_TRY

    def _has_no_node(self, unit: Unit, sizing: list[SizingPlugin], ration: Mapping[str, Ints]) -> bool:
        """Only shortages whose end would wake the unit again count."""
        if not unit.wakes >= _ALSO_MAKE_ROOM or self._snapshot.has_pods_below(unit.leader.priority):
            return False
        nodes, pod = self._snapshot.nodes, unit.leader
        asked = (each.amounts_needed(pod).items() for each in sizing if each.concerns(pod.spec))
        needs = tuple(need for need in chain.from_iterable(asked) if Freed(need[0]) in unit.wakes)
        # Specs differ in much else.
        if (case := (needs, bool(ration) and pod.spec.scheduler_name)) not in self.known:
            closed = nodes.full(False)
            for resource, amount in needs:
                closed |= nodes.free(resource) < amount
                if resource in ration:
                    closed |= ration[resource] < amount
            self.known[case] = bool(closed.all())
        return self.known[case]

    def _find_judges(self, pod: Pod) -> _Judges:
        at = self._shared.frameworks[pod.spec.scheduler_name].at
        post_filters = [each for each in at[Point.POST_FILTER] if isinstance(each, PostFilterPlugin)]
        is_by_spec = all(
            each.needs_refusal_by_spec or type(each).needs_refusal is PostFilterPlugin.needs_refusal
            for each in post_filters
        )
        judges = self._judges[pod.spec.scheduler_name] = _Judges(
            next((each for each in at[Point.PRE_FILTER] if isinstance(each, CappingPlugin)), None),
            [each for each in at[Point.FILTER] if isinstance(each, SizingPlugin)],
            next((each for each in at[Point.FILTER] if isinstance(each, RationingPlugin)), None),
            post_filters,
            Verdict.NONE_LIKE_IT if is_by_spec else Verdict.NOT_THIS_ONE,
        )
        return judges
