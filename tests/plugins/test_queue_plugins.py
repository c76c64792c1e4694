from phalanx.testing import Harness, make_node, make_pod


def test_a_gated_pod_is_left_alone_until_its_last_gate_is_lifted():
    harness = Harness([make_node("n"), make_pod("p", schedulingGates=[{"name": "a"}, {"name": "b"}])])
    assert harness.advance(1000) == {}
    assert (harness.queued(), harness.client.writes, harness.events) == ({"gated": 1}, [], [])
    harness.patch("Pod", "p", {"spec": {"schedulingGates": [{"name": "b"}]}})
    assert harness.run() == {}
    harness.patch("Pod", "p", {"spec": {"schedulingGates": None}})
    assert harness.run() == {"p": "n"}


def test_pods_go_by_priority_then_age_then_arrival():
    harness = Harness([make_node("n")])
    for name, priority, year in [
        ("d", 0, 2021),
        ("f", -1, 2000),
        ("c", 0, 2020),
        ("e", 0, 2021),
        ("a", 9, 2022),
    ]:
        pod = make_pod(name, priority=priority)
        pod["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
        harness.add(pod)
    harness.run()
    assert [write.name for write in harness.client.writes] == ["a", "c", "d", "e", "f"]
