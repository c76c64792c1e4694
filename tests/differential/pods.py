"""Random pods."""

from phalanx.testing import GPU, make_container, make_priority_class
from tests.differential import rules
from tests.differential.dice import (
    FPGA,
    HUGE_PAGES,
    NAMESPACES,
    NODE_LABELS,
    OWNER_KINDS,
    POD_LABELS,
    PRIORITIES,
)

_IMAGES = ("app:1", "app:2", "big", "big:latest", "host:5000/tool", "tiny:2")
_AMOUNTS = {
    "cpu": (0.75, ("0", "100m", "250m", "333m", "500m", "1", "1500m")),
    "memory": (0.7, ("0", "64Mi", "300M", "512Mi", "1Gi", "1.5Gi")),
    "ephemeral-storage": (0.08, ("1Gi", "6G")),
    GPU: (0.08, ("0", "1", "2")),
    FPGA: (0.04, ("1",)),
}
_RUNTIME_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "heavy"},
    "handler": "heavy",
    "overhead": {"podFixed": {"cpu": "250m", "memory": "120Mi"}},
}


def priority_class(priority, preempts):
    if preempts:
        return make_priority_class(priority)
    return make_priority_class(priority) | {
        "metadata": {"name": f"patient-{priority}"},
        "preemptionPolicy": "Never",
    }


CLASSES = [
    _RUNTIME_CLASS,
    *(priority_class(priority, preempts) for priority in PRIORITIES for preempts in (True, False)),
]


def random_pod(dice, name, odds, priority, *, preempts=True):
    """`odds` gives the chance of each kind of rule."""
    spec = {
        "priorityClassName": priority_class(priority, preempts)["metadata"]["name"],
        **_containers(dice, odds),
        "affinity": {},
    }
    if dice.chance(odds["tolerations"]):
        spec["tolerations"] = dice.several(lambda: rules.toleration(dice), 1, 3)
    if dice.chance(odds["nodes"] / 3):
        spec["nodeSelector"] = dice.exact_selector(NODE_LABELS)
    if dice.chance(odds["nodes"]):
        spec["affinity"]["nodeAffinity"] = rules.node_affinity(dice, may_be_malformed=True)
    for kind in ("podAffinity", "podAntiAffinity"):
        if dice.chance(odds[kind]):
            spec["affinity"][kind] = rules.pod_affinity(dice, odds["required"])
    if dice.chance(odds["spread"]):
        spec["topologySpreadConstraints"] = rules.spread_constraints(dice, with_selectors=True)
    metadata = {
        "name": name,
        "namespace": "default" if dice.chance(0.7) else dice.choice(NAMESPACES),
        "labels": dice.labels(POD_LABELS, 0.8),
    }
    if dice.chance(0.4):
        kind, version = dice.choice(list(OWNER_KINDS.items()))
        owner = {"apiVersion": version, "kind": kind, "name": "owner", "uid": "owner"}
        metadata["ownerReferences"] = [owner | {"controller": dice.chance(0.9)}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _containers(dice, odds):
    ports = dice.sample([80, 443], 2)

    def container(name, *, sidecar=False):
        requests = _requests(dice)
        if requests.keys() & {"cpu", "memory"} and dice.chance(0.04):
            requests[HUGE_PAGES] = "64Mi"
        own = [_port(dice, ports.pop())] if ports and dice.chance(odds["ports"]) else None
        return make_container(name, requests=requests, sidecar=sidecar, ports=own, image=dice.choice(_IMAGES))

    spec = {"containers": [container(f"app-{index}") for index in range(dice.one(1, 1, 1, 2))]}
    if dice.chance(0.25):
        count = dice.randint(1, 3)
        spec["initContainers"] = [container(f"init-{i}", sidecar=dice.chance(0.5)) for i in range(count)]
    if dice.chance(0.15):
        spec["runtimeClassName"] = _RUNTIME_CLASS["metadata"]["name"]
    if dice.chance(0.12):
        return _with_pod_level_requests(dice, spec)
    return spec


def _with_pod_level_requests(dice, spec):
    """The API server wants them no lower than the containers' total, so those are made small."""
    small = {"cpu": "100m", "memory": "64Mi"}
    for container in spec["containers"] + spec.get("initContainers", []):
        container["resources"] = {"requests": {name: small[name] for name in dice.some(small, 0, 2)}}
    whole = {"cpu": dice.one("500m", "2"), "memory": dice.one("400Mi", "2Gi")}
    return spec | {"resources": {"requests": {name: whole[name] for name in dice.some(whole, 1, 2)}}}


def _requests(dice):
    return {name: dice.choice(amounts) for name, (odds, amounts) in _AMOUNTS.items() if dice.chance(odds)}


def _port(dice, number):
    return {
        "containerPort": number,
        "hostPort": dice.one(number, number, number, None),
        "protocol": dice.one(None, None, "TCP", "UDP"),
        "hostIP": dice.one(None, None, "0.0.0.0", "127.0.0.1", "127.0.0.2", "::"),
    }


def resize_status(dice, spec):
    """What a kubelet reports while the containers do not have what they ask for."""

    def held():
        return {name: dice.choice(_AMOUNTS[name][1]) for name in dice.some(("cpu", "memory"), 1, 2)}

    def statuses(containers):
        return [
            {
                "name": each["name"],
                "resources": {"requests": held()} if dice.chance(0.8) else dice.one(None, {}),
                "allocatedResources": held() if dice.chance(0.7) else None,
            }
            for each in containers
        ]

    pending = {"type": "PodResizePending", "status": "True", "reason": dice.one("Infeasible", "Deferred")}
    return {
        "containerStatuses": statuses(spec["containers"]),
        "initContainerStatuses": statuses(spec.get("initContainers", ())),
        "conditions": [pending] if dice.chance(0.6) else [],
    }
