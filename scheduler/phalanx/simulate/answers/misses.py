"""The nodes that come nearest to taking a pod, and what would have to change for them to."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np

from phalanx.framework import NodeInfo
from phalanx.model import POD_SLOTS, Amounts, Pod, as_quantity, tolerated
from phalanx.simulate.answers.common import Result, counted
from phalanx.simulate.helpers import taint_text
from phalanx.simulate.sieve import CORDON, TOPOLOGY, Sieve, Verdict

_FIT = "NodeResourcesFit"
# A node that could never hold the pod comes after all that could.
_TOO_SMALL = 1000.0
_DISTANCES = {_FIT: 0.0, TOPOLOGY: _TOO_SMALL**2}

Action = Literal[
    "free", "grow", "add", "uncordon", "tolerate", "label", "resolve", "create", "lower", "raise", "declare"
]


class Change(Result, frozen=True, omit_defaults=True):
    action: Action
    text: str
    node: str = ""
    values: dict[str, str] = {}
    """The amounts, labels or fields that the text names."""


class Miss(Result, frozen=True):
    node: str
    reasons: list[str]
    """From every filter that refuses it, and not only the first."""
    shortfall: dict[str, str]
    changes: list[Change]


def nearest_misses(
    sieve: Sieve, most: int, taken: Mapping[str, Amounts], known: Mapping[str, Change]
) -> list[Miss]:
    """Fewest broken rules first, then the least lacking.

    `taken` is what cannot be freed on some nodes, and `known` what answers some plugins on any node.
    """
    if sieve.refusal or not len(sieve.nodes):
        return []
    nodes, verdicts = sieve.nodes, sieve.verdicts_with_nominated()
    distance = np.zeros(len(nodes))
    for verdict in verdicts:
        distance += verdict.refused * _DISTANCES.get(verdict.plugin, 1.0)
    checked = _checked_amounts(sieve.pod, verdicts)
    for resource, amount in checked.items():
        distance += (1 - nodes.free(resource) / amount).clip(0, 1) / (len(checked) + 1)
        usable = nodes.allocatable(resource).copy()
        for name, amounts in taken.items():
            usable[sieve.framework.handle.snapshot.table.by_name[name].row] -= amounts.get(resource, 0)
        distance += _TOO_SMALL * (usable < amount) + _TOO_SMALL * (nodes.allocatable(resource) < amount)
    rows = [
        row for row in np.argsort(distance, kind="stable")[: most + np.sum(distance == 0)] if distance[row]
    ]
    return [
        _miss(sieve.pod, node, verdicts, checked, taken.get(node.name, {}), known)
        for node in map(nodes.at, rows)
    ]


def _checked_amounts(pod: Pod, verdicts: list[Verdict]) -> Amounts:
    """The requests that NodeResourcesFit compares, which its arguments can narrow."""
    reasons = {reason for each in verdicts if each.plugin == _FIT for reason in each.reasons}
    return {
        resource: amount
        for resource, amount in pod.spec.requests.amounts.items()
        if ("Too many pods" if resource == POD_SLOTS else f"Insufficient {resource}") in reasons
    }


def _miss(
    pod: Pod,
    node: NodeInfo,
    verdicts: list[Verdict],
    wanted: Amounts,
    taken: Amounts,
    known: Mapping[str, Change],
) -> Miss:
    lacking = {name: amount - node.free(name) for name, amount in wanted.items() if amount > node.free(name)}
    shortfall = {name: as_quantity(name, amount) for name, amount in lacking.items()}
    reasons, changes = [], []
    for plugin, masks, _ in verdicts:
        if own := [reason for reason, mask in masks.items() if mask[node.row]]:
            reasons += own
            if plugin in known:
                changes.append(known[plugin])
            elif plugin != _FIT:
                changes += list(_cures(plugin, pod, node)) or [
                    Change("resolve", f"resolve on {node.name}: {', '.join(own)}", node.name)
                ]
    if shortfall:
        offered = node.node.allocatable
        if all(offered.get(name, 0) - taken.get(name, 0) >= wanted[name] for name in lacking):
            changes.append(Change("free", f"free {listed(shortfall)} on {node.name}", node.name, shortfall))
        elif all(offered.get(name, 0) >= amount for name, amount in wanted.items()):
            changes.append(more_nodes(node.name, 1))
        else:
            text = f"add a node like {node.name} with {listed(shortfall)} more, or request that much less"
            changes.append(Change("grow", text, node.name, shortfall))
    return Miss(node.name, reasons, shortfall, list({each.text: each for each in changes}.values()))


def more_nodes(like: str, nodes: int) -> Change:
    return Change("add", f"add {counted(nodes, 'node')} like {like}", like, {"nodes": str(nodes)})


def _cures(plugin: str, pod: Pod, info: NodeInfo) -> Iterator[Change]:
    node, name = info.node, info.name
    if plugin == CORDON:
        yield Change("uncordon", f"uncordon {name}", name)
    elif plugin == "TaintToleration":
        for taint in node.taints:
            if taint.effect != "PreferNoSchedule" and not tolerated(taint, pod.spec.tolerations):
                values = {"key": taint.key, "value": taint.value, "effect": taint.effect}
                if taint.key == "node.kubernetes.io/unschedulable" and node.unschedulable:
                    yield Change("uncordon", f"uncordon {name}", name)
                else:
                    yield Change(
                        "tolerate", f"tolerate the taint {taint_text(taint)} of {name}", name, values
                    )
    elif plugin == "NodeAffinity" and pod.spec.affinity.node_affinity.required is None:
        labels = {key: text for key, text in pod.spec.node_selector.items() if node.labels.get(key) != text}
        if listed := ", ".join(f"{key}={text}" for key, text in labels.items()):
            yield Change("label", f"label {name} with {listed}, or drop that from nodeSelector", name, labels)


def listed(amounts: Mapping[str, str]) -> str:
    return " and ".join(f"{amount} {resource}" for resource, amount in amounts.items())
