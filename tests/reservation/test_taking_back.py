"""Random overdue backfill and lower priorities in a holder's way, judged by counting GPUs."""

from collections import Counter
from itertools import combinations
from random import Random

from phalanx.testing import GPU, make_gang, make_pod, make_pod_group
from tests.reservation.support import end, gang, holding, lasting, mark, nodes, running

NODES, SHORT, LONG = 3, 60, 500


class Scene:
    """`big` needs room on every node. It has lent some, and only `old` still keeps it from evicting."""

    def __init__(self, seed):
        self.dice, self.quorums = Random(seed), {}
        self.wanted = self.dice.choice((5, 6, 8))
        others = [running("old", "n0", ends=1000), *self.lower("n1"), *self.lower("n2")]
        self.harness = h = holding(*nodes(NODES), *others, *gang("big", NODES, gpus=self.wanted), wait=100)
        for index in range(4):
            h.add(*self.backfill(f"fill{index}"))
        self.homes = h.run()
        del self.homes["old"]
        for name in [pod["metadata"]["name"] for pod in h.pods() if "nodeName" not in pod["spec"]]:
            if not name.startswith("big"):
                h.delete("Pod", name)
        h.advance(100)
        self.gpus = {name: h.pod(name).spec.requests.amounts[GPU] for name in self.homes}
        self.low = {name for name in self.homes if h.pod(name).priority < 0}
        self.overdue = {name for name in self.homes if (mark(h, name) or {}).get("seconds") == SHORT}

    def lower(self, node):
        name, size = f"low{node}", self.dice.randint(1, 3)
        self.quorums[name] = self.dice.randint(1, size)
        members = (running(f"{name}-{i}", node, 2, priority=-1, group=name) for i in range(size))
        return [make_pod_group(name, self.quorums[name]), *members]

    def backfill(self, name):
        dice = self.dice
        bound = lasting(dice.choice((SHORT, SHORT, SHORT, LONG)))
        pod = {"gpus": dice.choice((1, 1, 2)), "preemptionPolicy": "Never", **bound}
        if dice.random() < 0.6:
            return [make_pod(name, **pod)]
        self.quorums[name] = dice.randint(1, 3)
        return make_gang(name, 3, min_member=self.quorums[name], **pod)

    def will_do(self, gone):
        """Whether the holder fits without these, and no gang is left short of its quorum."""
        used, staying = Counter(), Counter()
        for name in self.homes.keys() - gone:
            used[self.homes[name]] += self.gpus[name]
            staying[name.partition("-")[0]] += 1
        is_cut = any(0 < staying[name] < quorum for name, quorum in self.quorums.items())
        return not is_cut and max(used.values(), default=0) + self.wanted <= 8


def test_no_more_goes_than_must_however_slowly_the_victims_leave():
    joint = 0
    for seed in range(40):
        scene = Scene(seed)
        harness, allowed = scene.harness, scene.low | scene.overdue
        end(harness, "old")
        victims = harness.evicted()
        assert set(victims) <= allowed, seed
        assert scene.will_do(victims) == scene.will_do(allowed), seed
        for spared in (each for count in (1, 2, 3) for each in combinations(victims, count)):
            assert not scene.will_do(set(victims) - set(spared)), (seed, spared)
        for name in scene.dice.sample(victims, len(victims)):
            end(harness, name)
            harness.advance(3)
        assert harness.evicted() == victims, seed
        assert ("big-0" in harness.run()) == scene.will_do(victims), seed
        joint += bool(scene.low & set(victims) and scene.overdue & set(victims))
    assert joint > 5


def test_a_lower_priority_is_not_evicted_while_backfill_is_leaving_in_its_stead():
    harness = holding(*nodes(3), running("old", "n2", ends=1000), *gang("big", 3), wait=100)
    harness.add(*(make_pod(f"liar-{i}", gpus=8, **lasting(SHORT)) for i in range(2)))
    harness.advance(100)
    harness.add(nodes(4)[3], running("low", "n3", priority=-1))
    end(harness, "old")
    end(harness, "liar-0")
    harness.advance(10)
    assert harness.evicted() == ["liar-0", "liar-1"]
    assert end(harness, "liar-1").keys() == {"low", "big-0", "big-1", "big-2"}
