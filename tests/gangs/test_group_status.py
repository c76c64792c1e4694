import asyncio

import pytest

from phalanx.framework import ApiError, Status
from phalanx.kube.lanes import Lanes
from phalanx.operator.group_phase import status_of
from phalanx.operator.group_status import GroupStatusKeeper
from phalanx.testing import Harness, make_pod, make_pod_group
from tests.gangs.support import delete_pods, gang, group_events, member, owned, set_phase, slots, written

VOLCANO = "scheduling.volcano.sh/v1beta1"
PODS = {"u": {}, "b": {"node": "n0"}} | {
    phase[0].lower(): {"node": "n0", "phase": phase} for phase in ("Running", "Succeeded", "Failed")
}


def status(h):
    (found,) = (each for each in h.engine.shared.cache.gangs.values() if each.group)
    return status_of(found, found.group, h.now)


# Of a group with a minimum of 2. Each letter is a pod: unbound, bound, running, succeeded or failed.
@pytest.mark.parametrize(
    ("pods", "phase", "volcano_phase"),
    [
        ("", "Pending", "Inqueue"),
        ("u", "Pending", "Inqueue"),
        ("uu", "Scheduling", "Inqueue"),
        ("rb", "Scheduling", "Inqueue"),
        ("rr", "Running", "Running"),
        ("rru", "Running", "Running"),
        ("rrf", "Running", "Running"),
        ("rs", "Running", "Running"),
        ("rss", "Running", "Running"),
        ("rfu", "Scheduling", "Inqueue"),
        ("ss", "Finished", "Completed"),
        ("ssf", "Finished", "Completed"),
        ("sf", "Failed", "Unknown"),
        ("ff", "Failed", "Unknown"),
    ],
)
def test_the_phase_and_counts_follow_the_members(pods, phase, volcano_phase):
    group = make_pod_group("g", 2)
    for manifest, joins, expected in (
        (group, {"group": "g"}, phase),
        (
            group | {"apiVersion": VOLCANO},
            {"annotations": {"scheduling.k8s.io/group-name": "g"}},
            volcano_phase,
        ),
    ):
        members = [make_pod(f"p{index}", **joins, **PODS[letter]) for index, letter in enumerate(pods)]
        elsewhere = make_pod("elsewhere", namespace="other", **joins, **PODS["r"])
        shown = status(Harness([manifest, *members, elsewhere]))
        assert (shown.phase, shown.running, shown.succeeded, shown.failed) == (
            expected,
            *map(pods.count, "rsf"),
        )


def test_occupied_by_names_the_owners_in_order():
    members = [owned(member(f"g-{index}"), name=owner) for index, owner in enumerate("bab")]
    assert status(Harness([make_pod_group("g", 3), *members])).occupied_by == "default/a,default/b"


def test_the_start_time_is_when_the_latest_quorum_was_bound():
    h = Harness([*slots(2), *gang("g", 2)])
    assert status(h).schedule_start_time is None
    h.run()
    first = status(h).schedule_start_time
    assert first.timestamp() == h.now
    h.patch("PodGroup", "g", {"status": {"scheduleStartTime": first.isoformat()}})
    h.advance(100)
    assert status(h).schedule_start_time == first
    delete_pods(h, "g-0", "g-1")
    h.add(member("g-2"), member("g-3"))
    h.run()
    assert status(h).schedule_start_time.timestamp() == first.timestamp() + 100


class Keeping:
    """The status keeper beside a harness, on a loop whose timers are all due at once."""

    def __init__(self, objects):
        self.h, self._loop = Harness(objects), asyncio.new_event_loop()
        self._loop.call_later = lambda delay, *call: self._loop.call_soon(*call)
        self.lanes = Lanes()

        async def start():
            self.keeper = GroupStatusKeeper(self.h.engine.shared, self.lanes)
            self.keeper.start()

        self._loop.run_until_complete(start())

    def settle(self):
        async def turns():
            for _ in range(30):
                self.h.sync()
                await asyncio.sleep(0)

        self._loop.run_until_complete(turns())
        return self.h.client.objects.get(("scheduling.x-k8s.io/v1alpha1/PodGroup", "default", "g"), {}).get(
            "status"
        )

    def close(self):
        self._loop.close()


@pytest.fixture
def keep():
    made = []
    yield lambda *objects: made.append(Keeping([*slots(2), *objects])) or made[-1]
    for each in made:
        each.close()


@pytest.mark.parametrize(("outcome", "phase"), [("Succeeded", "Finished"), ("Failed", "Failed")])
def test_an_ended_group_keeps_its_phase_and_count_when_its_pods_are_cleaned_up(keep, outcome, phase):
    kept = keep(*gang("g", 2))
    set_phase(kept.h, outcome, *kept.h.run())
    ended = kept.settle()
    assert (ended["phase"], ended[outcome.lower()]) == (phase, 2)
    for name in ("g-0", "g-1"):
        kept.h.delete("Pod", name)
        assert kept.settle() == ended


def test_a_status_that_is_right_is_not_written_again(keep):
    kept = keep(*gang("g", 2), *gang("blocked", 3))
    kept.h.run()
    kept.settle()
    before = len(written(kept.h, "patch"))
    kept.h.patch("Pod", "g-0", {"metadata": {"labels": {"touched": "yes"}}})
    kept.h.advance(600)
    kept.settle()
    assert len(written(kept.h, "patch")) == before
    assert group_events(kept.h) == ["Scheduled"]


def test_a_refusal_that_repeats_is_one_event(keep):
    kept = keep(*gang("g", 3))
    for _ in range(3):
        kept.keeper.refused(kept.h.handle.gang_of(kept.h.pod("g-0")), Status.unschedulable("no room"))
        kept.settle()
    assert group_events(kept.h) == ["Unschedulable"]


def test_a_write_to_a_group_that_has_been_deleted_is_dropped(keep):
    kept, tries = keep(*gang("g", 2)), []
    kept.h.client.refuse = lambda write: tries.append(write) or ApiError(404, "not found")
    kept.settle()
    assert (len(tries), kept.lanes.is_empty, kept.lanes.dropped) == (1, True, {})


def test_nothing_is_written_to_the_group_of_another_scheduler(keep):
    kept = keep(
        *gang("g", 2, scheduler="another", node="n0"), make_pod_group("v", 1) | {"apiVersion": VOLCANO}
    )
    kept.settle()
    assert kept.h.client.writes == kept.h.events == []


def test_a_group_made_again_gets_a_status_of_its_own(keep):
    kept = keep(*gang("g", 2))
    set_phase(kept.h, "Succeeded", *kept.h.run())
    kept.settle()
    delete_pods(kept.h, "g-0", "g-1")
    kept.h.delete("PodGroup", "g")
    kept.h.add(*gang("g", 1, min_member=3))
    counts = {"running": 0, "succeeded": 0, "failed": 0}
    assert kept.settle() == counts | {"phase": "Pending", "occupiedBy": "default/g"}
