"""A woken pod skips its backoff only while such retries are cheap overall."""

from phalanx.engine import retry_budget
from phalanx.framework import QueueSortPlugin
from phalanx.testing import (
    Harness,
    make_gang,
    make_node,
    make_nodes_and_pods,
    make_pod,
    make_pods,
    pod_affinity,
    pod_term,
)


def swamped(monkeypatch):
    """Twenty pods have been refused and woken again, with an allowance for one early retry."""
    monkeypatch.setattr(retry_budget, "_BURST", 1)
    harness = Harness([make_node("n", cpu=1), *make_pods(20, cpu=2)])
    harness.run()
    harness.add(make_node("n", cpu=99))
    return harness


def test_beyond_the_allowance_woken_pods_sit_out_their_backoff(monkeypatch):
    harness = swamped(monkeypatch)
    assert (list(harness.run()), harness.queued()) == (["pod-0"], {"backoff": 19})
    assert len(harness.advance(1)) == 20


def test_a_new_pod_does_not_wait_for_them(monkeypatch):
    harness = swamped(monkeypatch)
    harness.add(make_pod("new"))
    assert "new" in harness.run()


def test_a_pod_deleted_during_its_backoff_is_not_tried(monkeypatch):
    harness = swamped(monkeypatch)
    harness.run()
    harness.delete("Pod", "pod-7")
    harness.advance(1)
    assert "pod-7" not in [write.name for write in harness.client.writes]


def test_a_pod_whose_search_for_victims_is_costly_is_not_retried_at_every_change(monkeypatch):
    monkeypatch.setattr(retry_budget, "_BURST", 100)
    apart = pod_affinity(apart=[pod_term("zone", {"app": "one"})])
    cluster = make_nodes_and_pods(150, 1, node={"labels": {"zone": "a"}}, pod={"labels": {"app": "one"}})
    harness = Harness([*cluster, make_pod("one", priority=10, affinity=apart)])
    harness.run()
    harness.add(make_pod("small"))
    assert "small" in harness.run()
    assert harness.queued() == {"backoff": 1}


def test_deleting_a_waiting_gang_does_not_rank_its_members_again_and_again():
    class Counting(QueueSortPlugin):
        calls = 0

        def sort_key(self, pod):
            Counting.calls += 1
            return (0,)

    harness = Harness(make_gang("gang", 200), [Counting], defaults=True)
    harness.run()
    for index in range(200):
        harness.delete("Pod", f"gang-{index}")
    harness.run()
    assert Counting.calls < 10 * 200
