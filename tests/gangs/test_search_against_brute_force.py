"""For a longer run: python -m tests.gangs.test_search_against_brute_force CASES"""

import sys
from collections import Counter
from random import Random
from typing import NamedTuple

import pytest

from phalanx.testing import Harness, make_node, make_pod, make_pod_group

FAMILIES = ("resources", "selectors", "affinity")


class Member(NamedTuple):
    cpu: int
    gpus: int
    zone: str | None = None
    """It selects this zone."""
    rule: str | None = None
    """Members with "apart" share no node with each other, and those with "together" share one zone."""


class Node(NamedTuple):
    cpu: int
    gpus: int
    zone: str


def tight_case(random, family):
    """Nodes are cut to fit a hidden placement, and then some room is moved, which may spoil it."""
    zones = [random.choice("ab") for _ in range(random.randint(2, 5))]
    shapes = [
        Member(
            random.randint(1, 6),
            random.choice([0, 1, 2, 4]),
            random.choice([None, None, *zones[:2]]) if family != "resources" else None,
            random.choice([None, "apart", "together"]) if family == "affinity" else None,
        )
        for _ in range(random.randint(2, 6))
    ]
    members = [random.choice(shapes) for _ in range(random.randint(3, 9))]
    room = [[random.randint(0, 1), 0] for _ in zones]
    for each in members:
        home = room[random.choice([at for at, zone in enumerate(zones) if each.zone in (None, zone)])]
        home[0] += each.cpu
        home[1] += each.gpus
    for _ in range(random.randint(0, 2)):
        giver, taker, resource = random.choice(room), random.choice(room), random.randint(0, 1)
        if giver[resource]:
            giver[resource] -= 1
            taker[resource] += 1
    nodes = [Node(*amounts, zone) for amounts, zone in zip(room, zones, strict=True)]
    return nodes, members, len(members) - random.choice([0, 0, 0, 1, 2])


def may_join(nodes, seated, new, at):
    here = [new, *(each for each, where in seated if where == at)]
    together = {nodes[where].zone for each, where in [*seated, (new, at)] if each.rule == "together"}
    return (
        sum(each.cpu for each in here) <= nodes[at].cpu
        and sum(each.gpus for each in here) <= nodes[at].gpus
        and new.zone in (None, nodes[at].zone)
        and sum(each.rule == "apart" for each in here) <= 1
        and len(together) <= 1
    )


def is_feasible(nodes, members, needed, seated=()):
    """Tries every node, and none, for every member."""
    if len(seated) >= needed or len(seated) + len(members) < needed:
        return len(seated) >= needed
    first, *rest = members
    return any(
        may_join(nodes, seated, first, at) and is_feasible(nodes, rest, needed, [*seated, (first, at)])
        for at in range(len(nodes))
    ) or is_feasible(nodes, rest, needed, seated)


def manifest(name, member):
    options = {"nodeSelector": {"zone": member.zone}} if member.zone else {}
    if member.rule:
        kind, key = {
            "apart": ("podAntiAffinity", "kubernetes.io/hostname"),
            "together": ("podAffinity", "zone"),
        }[member.rule]
        term = {"topologyKey": key, "labelSelector": {"matchLabels": {"rule": member.rule}}}
        options["affinity"] = {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        options["labels"] = {"rule": member.rule}
    return make_pod(name, group="g", cpu=member.cpu, gpus=member.gpus, **options)


def compare(family, cases):
    tally = Counter()
    for seed in range(cases):
        nodes, members, needed = tight_case(Random(f"{family} {seed}"), family)
        objects = [
            *(
                make_node(str(i), cpu=n.cpu, gpus=n.gpus, labels={"zone": n.zone})
                for i, n in enumerate(nodes)
            ),
            *(manifest(str(index), each) for index, each in enumerate(members)),
            make_pod_group("g", needed),
        ]
        seated = [(members[int(name)], int(at)) for name, at in Harness(objects, seed=seed).run().items()]
        assert not 0 < len(seated) < needed, seed
        assert all(may_join(nodes, seated[:index], *seat) for index, seat in enumerate(seated)), seed
        tally["placed" if seated else "missed" if is_feasible(nodes, members, needed) else "infeasible"] += 1
    return tally


@pytest.mark.parametrize("family", FAMILIES)
def test_the_search_misses_under_one_in_a_hundred_feasible_placements(family):
    tally = compare(family, 250)
    assert tally["placed"] > 100
    assert tally["infeasible"] > 10
    assert tally["missed"] < 0.01 * (tally["placed"] + tally["missed"])


if __name__ == "__main__":
    for name in FAMILIES:
        print(name, dict(compare(name, int(sys.argv[1]))))
