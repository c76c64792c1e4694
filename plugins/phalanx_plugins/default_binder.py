"""Binds through the API server."""

from collections.abc import Mapping

from phalanx.framework import BindPlugin, CycleState
from phalanx.model import Pod


class DefaultBinder(BindPlugin):
    async def bind(self, state: CycleState, pod: Pod, node_name: str, annotations: Mapping[str, str]) -> None:
        await self.handle.client.bind(pod, node_name, annotations)
