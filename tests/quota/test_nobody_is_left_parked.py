"""After any change, nothing is held back, and trying every parked unit again starts and evicts no more.

`python -m tests.quota.test_nobody_is_left_parked 1000` runs more seeds; two numbers give a range.
"""

import math
import sys
from random import Random

import pytest

from phalanx.testing import Harness, make_gang, make_node, make_pods, make_quota
from phalanx.testing.constraints import pod_affinity, pod_term, spread, taint
from phalanx.testing.storage import make_bound_claim, mounting

_RULES = [
    {"nodeSelector": {"zone": "x"}},
    {"tolerations": [taint("t")]},
    {"preemptionPolicy": "Never"},
    {"affinity": pod_affinity(apart=[pod_term("kubernetes.io/hostname", {"app": "p"})])},
    {"affinity": pod_affinity(near=[pod_term("zone", {"app": "q"})])},
    {"topologySpreadConstraints": [spread("zone", {"app": "p"})]},
    {"volumes": mounting("data"), "namespace": "a"},
]


def random_node(dice, number):
    taints, labels = dice.choice([[]] * 6 + [[taint("t")]]), {"zone": dice.choice("xy")}
    return make_node(f"n{number}", gpus=dice.choice([2, 4, 4]), cpu=12, labels=labels, taints=taints)


def random_quota(dice, team):
    least = dice.randint(0, 5)
    return make_quota(team, least, least + dice.choice([0, 2, 99]))


def random_work(dice, name, priorities):
    size = dice.choice([1, 1, 2, 3])
    pod = {
        "namespace": dice.choice(["a", "b", "c", "free"]),
        "gpus": dice.choice([0, 1, 1, 1, 2, 4]),
        "cpu": dice.choice([1, 1, 1, 6]),
        "priority": dice.choice(priorities),
        "labels": {"app": dice.choice("pq")},
        **dice.choice([{}] * 7 + _RULES),
    }
    if dice.random() < 0.35:
        return make_gang(name, size, min_member=dice.randint(1, size), **pod)
    return make_pods(size, name, **pod)


def change(harness, dice, name, priorities):
    roll, names = dice.random(), sorted(pod["metadata"]["name"] for pod in harness.pods())
    if roll < 0.45 or not names:
        harness.add(*random_work(dice, name, priorities))
    elif roll < 0.82:
        harness.delete("Pod", dice.choice(names))
    elif roll < 0.92:
        harness.add(random_node(dice, dice.randint(0, 3)))
    elif roll < 0.96:
        harness.patch("Pod", dice.choice(names), {"metadata": {"labels": {"app": dice.choice("pq")}}})
    else:
        harness.add(random_quota(dice, dice.choice("abc")))


def play(seed):
    """Returns how many parked units were tried again."""
    dice, retried = Random(seed), 0
    objects = [*(random_node(dice, n) for n in range(3)), *(random_quota(dice, team) for team in "abc")]
    # A gang's refusal can move its hold, which the tests of reservation cover.
    harness = Harness(objects, args={"Reservation": {"waitSeconds": 100_000}}, seed=seed)
    queue, priorities = harness.engine.intake.queue, dice.choice([[0], [0, 0, 5, 10]])
    queue.parked_at_most = math.inf
    for step in range(30):
        if step == 15:
            harness.add(*make_bound_claim("data", namespace="a", topology={"zone": ["x"]}))
        for each in range(dice.choice([1, 1, 2, 4])):
            change(harness, dice, f"j{step}x{each}", priorities)
        while True:
            harness.run()
            assert not harness.engine.binder.in_flight, f"step {step}: a placement is held back"
            if not any(map(harness.is_gone, harness.advance(12))):
                break
            harness.finish_deletions()
        before = harness.placements().keys(), harness.evicted()
        for unit in dict.fromkeys(harness.engine.intake.unit_of.values()):
            queue.activate(unit)
            retried += 1
        assert (harness.run().keys(), harness.evicted()) == before, f"step {step}: a wake-up was lost"
    return retried


@pytest.mark.parametrize("seed", range(8))
def test_no_parked_unit_could_start_or_preempt(seed):
    assert play(seed) > 0


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        try:
            play(seed)
        except AssertionError as error:
            print(f"seed {seed}: {error}")
