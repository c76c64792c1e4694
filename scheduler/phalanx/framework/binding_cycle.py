"""The extension points that follow the choice of a node, from Reserve to PostBind."""

from collections.abc import Mapping
from typing import Any

from phalanx.framework import plugin as points
from phalanx.framework.answers import as_status, call, call_async
from phalanx.framework.concerns import Lineups
from phalanx.framework.extender import Extender
from phalanx.framework.points import Point
from phalanx.framework.shared import Shared
from phalanx.framework.state import CycleState
from phalanx.framework.status import SKIP, Code, PluginError, Status
from phalanx.framework.waiting import MAX_PERMIT_WAIT
from phalanx.model import Pod


class BindingCycle:
    def __init__(self, at: Mapping[Point, list[Any]], shared: Shared) -> None:
        self._shared = shared
        self._reservers = Lineups[points.ReservePlugin](at[Point.RESERVE])
        self._permitters = Lineups[points.PermitPlugin](at[Point.PERMIT])
        self._pre_binders = Lineups[points.PreBindPlugin](at[Point.PRE_BIND])
        self._binders: list[points.BindPlugin] = at[Point.BIND]
        self._post_binders = Lineups[points.PostBindPlugin](at[Point.POST_BIND])

    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        for plugin in self._reservers[state.unconcerned]:
            answer = call(plugin, "Reserve", plugin.reserve, state, pod, node_name)
            if status := as_status(plugin, "Reserve", answer):
                return status
        return None

    def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        for plugin in reversed(self._reservers[state.unconcerned]):
            try:
                call(plugin, "Unreserve", plugin.unreserve, state, pod, node_name)
            except PluginError as error:
                self._shared.on_error(error)

    def permit(self, state: CycleState, pod: Pod, node_name: str) -> Status | dict[str, float]:
        """A refusal, or how long each plugin that holds the pod may do so."""
        waits = {}
        for plugin in self._permitters[state.unconcerned]:
            answer = call(plugin, "Permit", plugin.permit, state, pod, node_name)
            if answer is not None and (status := as_status(plugin, "Permit", answer)):
                if status.code is not Code.WAIT:
                    return status
                waits[plugin.name] = min(status.timeout, MAX_PERMIT_WAIT)
        return waits

    def pre_binders(self, state: CycleState, pod: Pod) -> list[points.PreBindPlugin]:
        """The PreBind plugins that have work to do for this pod."""
        needed = []
        for plugin in self._pre_binders[state.unconcerned]:
            try:
                if plugin.needs_pre_bind(state, pod):
                    needed.append(plugin)
            except Exception as error:
                raise PluginError(plugin.name, "PreBind", error) from error
        return needed

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        for plugin in self.pre_binders(state, pod):
            answer = await call_async(plugin.name, "PreBind", plugin.pre_bind, state, pod, node_name)
            if status := as_status(plugin, "PreBind", answer):
                return status
        return None

    def binding_extender(self, pod: Pod) -> Extender | None:
        for extender in self._shared.extenders:
            if extender.binds and extender.is_interested(pod):
                return extender
        return None

    async def bind(
        self, state: CycleState, pod: Pod, node_name: str, annotations: Mapping[str, str]
    ) -> Status | None:
        if extender := self.binding_extender(pod):
            await call_async(extender.name, "Bind", extender.bind, pod, node_name)
            return None
        if state.annotations:
            annotations = {**state.annotations, **annotations}
        for plugin in self._binders:
            answer = await call_async(plugin.name, "Bind", plugin.bind, state, pod, node_name, annotations)
            if answer is not SKIP:
                return as_status(plugin, "Bind", answer)
        return Status.error("every Bind plugin skipped the pod")

    async def post_bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        for plugin in self._post_binders[state.unconcerned]:
            try:
                await call_async(plugin.name, "PostBind", plugin.post_bind, state, pod, node_name)
            except PluginError as error:
                self._shared.on_error(error)
