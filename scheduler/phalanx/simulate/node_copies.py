"""New nodes like a template, as they would join: ready, and with their DaemonSet pods."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

import msgspec

from phalanx.framework.ports import Manifest
from phalanx.manifests import Objects, daemon_templates
from phalanx.model import NODES, PODS, object_key
from phalanx.simulate.helpers import clone_node, is_daemon
from phalanx.simulate.sieve import Sieve
from phalanx.simulate.simulator import Simulator
from phalanx.simulate.store import NODE
from phalanx.simulate.stored import merged

PASSING_TAINTS = frozenset(
    {"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler", "karpenter.sh/disrupted"}
    | {f"node.kubernetes.io/{key}" for key in ("unschedulable", "not-ready", "unreachable")}
    | {f"node.kubernetes.io/{key}-pressure" for key in ("disk", "memory", "pid")}
)
"""They tell of a node's state, and not of what it is for."""
_ASKED_BY_DAEMON_SETS = ("NodeAffinity", "TaintToleration")


def daemon_pods(objects: Objects) -> list[Manifest]:
    """One for each DaemonSet: from its template or, if only its pods were saved, from one of those."""
    pods = {object_key(each.namespace, each.name): each.pod for each in daemon_templates(objects)}
    for key, pod in objects.decoded(PODS).items():
        if is_daemon(pod) and pod.controller and not pod.terminating:
            owner = object_key(pod.namespace, pod.controller.name)
            if owner not in pods and (manifest := objects.manifest(PODS, key)):
                pods[owner] = _for_any_node(manifest)
    return list(pods.values())


def _for_any_node(pod: Manifest) -> Manifest:
    """Its controller has tied it to its node by name."""
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    terms = (
        pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get(required, {}).get("nodeSelectorTerms", ())
    )
    left = [{"matchExpressions": each["matchExpressions"]} for each in terms if each.get("matchExpressions")]
    affinity = {"nodeAffinity": {required: {"nodeSelectorTerms": left} if left else None}}
    freed: Manifest = merged(pod, {"spec": {"nodeName": None, "affinity": affinity}, "status": None})
    return freed


def _lean(manifest: Manifest) -> Manifest:
    """Without the part that would cost most to copy."""
    lean: Manifest = merged(manifest, {"metadata": {"managedFields": None}})
    return lean


class NodeCopier:
    def __init__(self, simulator: Simulator, template: Manifest, daemons: Sequence[Manifest]) -> None:
        self._simulator = simulator
        spec = template.get("spec", {})
        taints = [each for each in spec.get("taints", ()) if each.get("key") not in PASSING_TAINTS]
        # A node joins without the images that its template has pulled.
        joining = {"spec": {"taints": taints, "unschedulable": False}, "status": {"images": None}}
        self._template = _lean(merged(template, joining))
        self.node = NODES.decode(msgspec.json.encode(self._template))
        self.daemons: list[Manifest] = []
        with simulator.fork():
            (name,) = self.add(1, 0)
            simulator.sync()
            self.daemons = [_lean(pod) for pod in daemons if self._runs_on(name, pod)]
        self.free = Counter(self.node.allocatable)
        """What a new node has left for other pods."""
        for pod in self.daemons:
            self.free.subtract(PODS.decode(msgspec.json.encode(pod)).held.amounts)

    def add(self, nodes: int, added_before: int) -> list[str]:
        """Returns their names."""
        simulator, names = self._simulator, []
        for number in range(added_before, added_before + nodes):
            clones = (clone_node(self._template, self.daemons, f"{'new-' * n}{number}") for n in count(1))
            node, pods = next(
                each for each in clones if not simulator.api.peek(NODE, each[0]["metadata"]["name"])
            )
            simulator.add(node, *pods)
            for controller in simulator.controllers:
                controller.node_copied(self._template, node)
            names.append(node["metadata"]["name"])
        return names

    def _runs_on(self, name: str, daemon: Manifest) -> bool:
        # Its claims are left out: they do not exist yet, and the DaemonSet controller does not ask.
        pod = PODS.decode(
            msgspec.json.encode(merged(daemon, {"spec": {"volumes": None, "resourceClaims": None}}))
        )
        sieve = Sieve(self._simulator.framework_of(pod), pod)
        node = self._simulator.snapshot.view(self._simulator.snapshot.table.by_name[name])
        asked = (step for step in sieve.steps if step.name in _ASKED_BY_DAEMON_SETS)
        return not any(step.refused(sieve.state, pod, node)[0] for step in asked)
