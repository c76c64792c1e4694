"""A fast wrong answer is no result. This shares no code with the scheduler that it checks."""

from collections import Counter, defaultdict

from phalanx.testing.builders import Manifest

# The suffixes that the workloads' quantities have once the server has normalised them.
_THOUSANDTHS = {"m": 1, "": 1000, "Mi": 1000 << 20, "Gi": 1000 << 30}


def placement_faults(nodes: list[Manifest], pods: list[Manifest]) -> list[str]:
    """Every unbound pod, broken node selector and overcommitted node."""
    by_name = {node["metadata"]["name"]: node for node in nodes}
    used: defaultdict[str, Counter[str]] = defaultdict(Counter)
    faults = []
    for pod in pods:
        name, spec = pod["metadata"]["name"], pod["spec"]
        if (node := spec.get("nodeName")) not in by_name:
            faults.append(f"{name} is not bound to a node that exists")
            continue
        if not spec.get("nodeSelector", {}).items() <= by_name[node]["metadata"]["labels"].items():
            faults.append(f"{name} is on {node}, against its node selector")
        used[node]["pods"] += _thousandths("1")
        for container in spec["containers"]:
            for resource, amount in container.get("resources", {}).get("requests", {}).items():
                used[node][resource] += _thousandths(amount)
    return faults + [
        f"{node} is overcommitted on {resource}"
        for node, amounts in used.items()
        for resource, amount in amounts.items()
        if amount > _thousandths(by_name[node]["status"]["allocatable"].get(resource, "0"))
    ]


def _thousandths(quantity: str) -> int:
    digits = quantity.rstrip("mMGi")
    return int(digits) * _THOUSANDTHS[quantity.removeprefix(digits)]
