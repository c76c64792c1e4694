"""Status ends up right although the watch lags, or nobody is leading."""

import math
import threading
import time

from phalanx.testing import make_gang, make_node
from phalanx.testing.sandbox import wait_until
from tests.e2e.observing import metric, wait_for_refusal
from tests.kube.faulty_proxy import faulty_proxy, hold_until


def status(api):
    return api.get("PodGroup", "gang").get("status", {})


def test_a_message_that_changes_back_while_its_rewording_is_in_flight_ends_up_right(
    api, sandbox, tmp_path, start_phalanx
):
    *gang, third, _ = make_gang("gang", 4)
    api.create(*gang)
    with faulty_proxy(sandbox, tmp_path) as proxy:
        start_phalanx("--kubeconfig", str(proxy.kubeconfig))
        wait_for_refusal(api, "gang-0", "2 of 4")
        released, patch = threading.Event(), "PATCH .*/gang-0/status"
        proxy.on(patch, hold_until(released))
        api.create(third)
        wait_until(lambda: len(proxy.arrivals(patch)) == 2, "the rewording to be sent")
        wait_for_refusal(api, "gang-1", "3 of 4")
        api.delete("Pod", "gang-2")
        wait_for_refusal(api, "gang-1", "2 of 4")
        assert len(proxy.arrivals(patch)) == 2, "two writes to one pod could land in either order"
        released.set()
        wait_until(lambda: len(proxy.arrivals(patch)) > 2, "it to be put right")
        wait_for_refusal(api, "gang-0", "2 of 4")


def test_writes_refused_while_the_watch_lags_are_not_taken_for_another_controllers(
    api, sandbox, tmp_path, start_phalanx
):
    group, *pods = make_gang("gang", 14, min_member=1)
    api.create(make_node("node"), group)
    with faulty_proxy(sandbox, tmp_path) as proxy:
        start_phalanx("--kubeconfig", str(proxy.kubeconfig))
        for running, batch in ((7, pods[:7]), (14, pods[7:])):
            flowing, watch = threading.Event(), "x-k8s.*watch="
            proxy.on(watch, hold_until(flowing), math.inf)
            proxy.cut_watches()
            for pod in batch:
                api.create(pod)
                time.sleep(0.25)
            proxy.heal()
            flowing.set()
            wait_until(lambda: status(api).get("running") == running, "the count")  # noqa: B023


def test_a_standby_updates_a_group_whose_pods_went_while_nobody_led(api, start_phalanx):
    timing = {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "200ms"}
    leader = start_phalanx(config={"leaderElection": timing}, leader_elect=True)
    api.create(make_node("node"), *make_gang("gang", 2))
    wait_until(lambda: status(api).get("running") == 2, "the gang to run")
    standby = start_phalanx(config={"leaderElection": timing}, leader_elect=True)
    assert not metric(standby, "phalanx_leader")
    leader.kill()
    api.delete_all("Pod")
    wait_until(lambda: status(api)["running"] == 0, "the count to fall")
