"""One round: more gangs than fit, a fault in mid-gang, and then the three promises."""

import threading
from collections import Counter

from phalanx.model import GROUP_LABEL
from phalanx.testing import GPU, make_gang, make_pods
from phalanx.testing.sandbox import wait_until
from tests.chaos.cluster import GPUS, NODES
from tests.chaos.faults import BIND
from tests.kube.faulty_proxy import hold_until

_PATIENCE = 120


async def _pass(request, forward):
    return await forward(request)


def play(cluster, fault, name, random):
    api, leader = cluster.api, cluster.leader()
    # Large enough that some binds are still unsent while the proxy holds all that can be in flight.
    size, before = random.randint(100, 140), len(leader.proxy.arrivals(BIND))
    let_through, resumed = random.randint(1, 30), threading.Event()
    leader.proxy.on(BIND, _pass, let_through)
    leader.proxy.on(BIND, hold_until(resumed), float("inf"))
    api.create(*make_gang(f"{name}-struck", size, gpus=1))
    wait_until(lambda: len(leader.proxy.arrivals(BIND)) > before + let_through, "the gang to begin binding")
    # These want the room of the members that are not bound yet.
    api.create(
        *make_gang(f"{name}-wide", NODES - 4, gpus=GPUS),
        *make_gang(f"{name}-small", random.randint(2, 20), gpus=2),
        *make_pods(random.randint(5, 15), f"{name}-lone", gpus=4),
    )
    leader.proxy.heal()
    is_lasting = fault(cluster, leader, resumed.set, random)
    if not is_lasting:
        leader.proxy.heal()

    # What has started whole is removed, to make room for the rest: no pod may be lost.
    while pods := _wait_for_progress(cluster):
        for pod in pods:
            api.delete("Pod", pod["metadata"]["name"], grace_seconds=0)
    api.delete_all("PodGroup")
    leader.proxy.heal()


def _wait_for_progress(cluster):
    """The bound pods, once there are some and no gang is in part; none once no pod is left."""

    def settled():
        cluster.keep_alive()
        pods = cluster.api.list("Pod", namespace="default")
        bound = [pod for pod in pods if pod["spec"].get("nodeName")]
        used = Counter()
        for pod in bound:
            used[pod["spec"]["nodeName"]] += int(pod["spec"]["containers"][0]["resources"]["requests"][GPU])
        assert max(used.values(), default=0) <= GPUS, f"a node is overcommitted: {used}"
        members, started = _gang_sizes(pods), _gang_sizes(bound)
        is_whole = all(members[gang] == count for gang, count in started.items())
        return [bound] if is_whole and (bound or not pods) else None

    return wait_until(
        settled, "every gang to be whole or unstarted, and some pod to be bound", timeout=_PATIENCE
    )[0]


def _gang_sizes(pods):
    return Counter(filter(None, (pod["metadata"].get("labels", {}).get(GROUP_LABEL) for pod in pods)))
