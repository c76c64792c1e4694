"""A woken pod skips its backoff only while such retries are cheap overall."""

from phalanx.engine import queue
from phalanx.testing import Harness, make_node, make_pod, make_pods


def swamped(monkeypatch):
    """Twenty pods have been refused and woken again, with an allowance for one early retry."""
    monkeypatch.setattr(queue, "_RETRY_BURST", 1)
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
