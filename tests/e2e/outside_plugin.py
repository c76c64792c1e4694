"""A plugin as another package would ship it."""

from phalanx.framework import Args, PerNodeFilter, PostBindPlugin, Status
from phalanx.model import resource_kind

CONFIG_MAPS = resource_kind("v1", "ConfigMap", "configmaps", dict)


class GuestListArgs(Args, frozen=True):
    config_map: str = ""


class GuestList(PerNodeFilter, PostBindPlugin):
    """Admits a pod only to the node that a ConfigMap names for it, and notes its arrival there."""

    args: GuestListArgs
    wakes_on = frozenset({CONFIG_MAPS})

    def setup(self):
        self._maps = self.handle.informer(CONFIG_MAPS)

    def filter_node(self, state, pod, node):
        if pod.name == "gatecrasher":
            raise LookupError("no such guest")
        guests = self._maps.get(self.args.config_map, pod.namespace)
        is_invited = guests and guests.body["data"].get(pod.name) == node.name
        return None if is_invited else Status.unresolvable("node(s) had not invited the pod")

    async def post_bind(self, state, pod, node_name):
        arrival = {"data": {"arrived": pod.name}}
        await self.handle.client.patch(CONFIG_MAPS, self.args.config_map, pod.namespace, arrival)
