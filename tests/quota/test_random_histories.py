"""Jobs come and go at random, and their controllers replace whatever is evicted.

`python -m tests.quota.test_random_histories 5000` runs more seeds; two numbers give a range.
Only the two kinds of eviction that docs/sharing.md lists as not foreseen are excused.
About one seed in 3,000 still fails, for a rarer chain of events.
"""

import sys
from collections import Counter, defaultdict
from itertools import count
from random import Random
from typing import NamedTuple

import pytest

from phalanx.testing import make_pod, make_pod_group, make_quota
from tests.quota.support import cluster

_ROUNDS_TO_SETTLE = 30
_RARE = [133, 141, 298, 579, 649, 880, 901, 965, 1767, 1817, 2102, 2293, 2645, 2863, 3175, 3205, 4226, 4831]
_RARE += [8807, 9935, 9974, 32571, 35661, 46381, 50434, 51547, 52479]
_UNFORESEEN = {4303: "reclaim", 6487: "reclaim", 4823: "later loan", 34157: "later loan"}


class Job(NamedTuple):
    name: str
    team: str
    size: int
    quorum: int
    gpus: int
    priority: int


class History:
    """In a tidy one every namespace has a quota and every pod one GPU, so a min can always be honoured."""

    def __init__(self, seed):
        self.dice = dice = Random(seed)
        self.is_tidy = seed % 2 == 0
        nodes = dice.randint(2, 4)
        cuts = sorted(dice.randint(0, 4 * nodes) for _ in range(3))
        self.mins = {team: high - low for team, low, high in zip("abc", [0, *cuts], cuts, strict=False)}
        self.maxes = {team: least + dice.choice([0, 3, 99]) for team, least in self.mins.items()}
        quotas = [make_quota(team, self.mins[team], self.maxes[team]) for team in self.mins]
        self.harness = cluster(*quotas, nodes=nodes, gpus=4, seed=seed)
        self.jobs, self.job_of, self.serials = {}, {}, count()
        self.evictions, self.unforeseen = 0, set()

    def play(self):
        for _ in range(25):
            action = self.dice.choices([self.submit, self.finish, self.harness.restart], [12, 4, 1])[0]
            action()
            self.settle()
            self.check_settled()
        evicted, may_lapse = self.harness.evicted(), any(map(self.waits_behind_a_hold, self.jobs.values()))
        self.harness.advance(700)
        assert may_lapse or self.harness.evicted() == evicted, "it evicted after it had settled"

    def submit(self):
        dice = self.dice
        size = dice.choice([1, 1, 1, 2, 3, 5])
        job = Job(
            f"j{next(self.serials)}",
            dice.choice(["a", "b", "c"] + ["free"] * (not self.is_tidy)),
            size,
            dice.choice([size, size, max(size // 2, 1)]),
            1 if self.is_tidy else dice.choice([1, 1, 2, 4]),
            dice.choice([0, 0, 5, 10]),
        )
        self.jobs[job.name] = job
        if size > 1:
            self.harness.add(make_pod_group(job.name, job.quorum, namespace=job.team))
        for _ in range(size):
            self.create_pod(job)

    def create_pod(self, job):
        name, group = f"{job.name}-{next(self.serials)}", job.name if job.size > 1 else None
        self.job_of[name] = job
        self.harness.add(
            make_pod(name, namespace=job.team, gpus=job.gpus, priority=job.priority, group=group)
        )

    def finish(self):
        if self.jobs:
            job = self.jobs.pop(self.dice.choice(sorted(self.jobs)))
            for pod in self.harness.pods(job.team):
                if self.job_of[pod["metadata"]["name"]] is job:
                    self.harness.delete("Pod", pod["metadata"]["name"])

    def settle(self):
        harness, vacated_by, reclaimers = self.harness, defaultdict(set), set()
        for _ in range(_ROUNDS_TO_SETTLE):
            before, seen, running = self.used(), len(harness.events), harness.placements()
            harness.advance(1)
            assert all(self.used()[team] <= most for team, most in self.maxes.items()), "above a max"
            victims = {
                event.name: event.note for event in harness.events[seen:] if event.reason == "Preempted"
            }
            for name, note in victims.items():
                preemptor, team = self.preemptor(note), self.job_of[name].team
                vacated_by[preemptor].add(note.rpartition(" ")[2])
                if name not in running:
                    assert self.was_followed_by_a_loan(name, preemptor), (
                        f"{name} was bound only to be evicted"
                    )
                    self.unforeseen.add("later loan")
                if team in self.mins and team != preemptor.team:
                    if self.used()[preemptor.team] < self.mins.get(preemptor.team, 0):
                        reclaimers.add(preemptor)
                    assert max(before[team], self.used()[team]) > self.mins[team], f"{name} was guaranteed"
                self.create_pod(self.job_of[name])
            self.evictions += len(victims)
            if victims and self.dice.random() < 0.1:
                harness.restart()
            is_due = harness.nominator.by_node or harness.engine.intake.pending()["backoff"]
            if not (victims or is_due or any(map(harness.is_gone, harness.placements()))):
                break
            if not victims:
                harness.finish_deletions()
        else:
            pytest.fail("it never settles")
        started = {self.job_of[write.name] for write in harness.client.writes if write.verb == "bind"}
        for job in vacated_by.keys() - started:
            # A higher priority may take the room.
            if not any(each.priority > job.priority for each in started):
                heirs = {
                    self.job_of[name] for name, at in harness.placements().items() if at in vacated_by[job]
                }
                assert any(each.team != job.team for each in heirs & reclaimers), f"{job} evicted in vain"
                self.unforeseen.add("reclaim")
        harness.client.writes[:] = [write for write in harness.client.writes if write.verb != "bind"]

    def was_followed_by_a_loan(self, name, preemptor):
        """Whether a placement after this pod has taken a quota, not the preemptor's, above its min."""
        binds = [write.name for write in self.harness.client.writes if write.verb == "bind"]
        own, later = self.job_of[name], {self.job_of[each] for each in binds[binds.index(name) + 1 :]}
        if own.size == own.quorum:
            later.discard(own)
        teams = {job.team for job in later} & self.mins.keys() - {preemptor.team}
        return any(self.used()[team] > self.mins[team] for team in teams)

    def check_settled(self):
        running, used = Counter(self.job_of[name] for name in self.harness.placements()), self.used()
        for job in self.jobs.values():
            assert running[job] == 0 or running[job] >= job.quorum, f"{job} was cut"
            if self.is_tidy and running[job] < job.size and not self.waits_behind_a_hold(job):
                wanted = 1 if running[job] else job.quorum
                assert used[job.team] + wanted > self.mins[job.team], f"{job} is guaranteed, and waits"

    def waits_behind_a_hold(self, job):
        """Room held for a gang is closed to its own namespace's pods, even within the min."""
        holding = self.harness.plugin("Reservation").holding()
        return holding is not None and holding.gang.namespace == job.team

    def used(self):
        used = Counter()
        for name in self.harness.placements():
            used[self.job_of[name].team] += self.job_of[name].gpus
        return used

    def preemptor(self, note):
        who = note.removeprefix("Preempted by ").partition(" on node")[0].split()[-1]
        if "/" in who:
            return self.jobs[who.partition("/")[2]]
        return next(
            self.job_of[pod["metadata"]["name"]]
            for pod in self.harness.pods()
            if pod["metadata"]["uid"] == who
        )


@pytest.mark.parametrize("first_seed", range(0, 40, 10))
def test_limits_guarantees_and_gangs_hold_and_evictions_end(first_seed):
    histories = [History(seed) for seed in range(first_seed, first_seed + 10)]
    for history in histories:
        history.play()
    assert sum(history.evictions for history in histories) > 10
    assert not any(history.unforeseen for history in histories)


@pytest.mark.parametrize("seed", [*_RARE, *_UNFORESEEN])
def test_they_also_hold_in_histories_with_rare_turns(seed):
    history = History(seed)
    history.play()
    assert history.evictions > 0
    assert history.unforeseen <= {_UNFORESEEN.get(seed)}


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        try:
            (history := History(seed)).play()
        except (AssertionError, pytest.fail.Exception) as error:
            print(f"seed {seed} fails: {error}")
        for kind in history.unforeseen:
            print(f"seed {seed}: an eviction was not foreseen, because of a {kind}")
