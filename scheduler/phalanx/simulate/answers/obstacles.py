"""What keeps work waiting apart from the nodes: gates, missing members or claims, a quota or a hold."""

from collections import Counter
from collections.abc import Iterator, Sequence

from phalanx.framework import Gang
from phalanx.framework.rationing import Holding
from phalanx.model import ELASTIC_QUOTAS, ElasticQuota, Pod, as_quantity
from phalanx.model.devices import API_VERSION
from phalanx.model.requests import largest, sum_of
from phalanx.model.runtime import RUNTIME_ANNOTATION
from phalanx.simulate.answers.common import counted
from phalanx.simulate.answers.misses import Change, listed
from phalanx.simulate.quotas import quotas_in_force
from phalanx.simulate.simulator import Simulator
from phalanx.simulate.store import pod_address
from phalanx.simulate.stored import kind_name

_NO_MAX = "8P"


def missing_parts(
    simulator: Simulator, pods: Sequence[Pod], gang: Gang | None, quorum: int
) -> Iterator[Change]:
    if gates := sorted({gate.name for pod in pods for gate in pod.spec.scheduling_gates}):
        yield Change("resolve", f"remove the scheduling gates {', '.join(gates)}")
    for what in dict.fromkeys(each for pod in pods for each in _missing_claims(simulator, pod)):
        yield Change("create", f"create {what}")
    if gang and gang.group is None:
        yield Change("create", f"create {gang.ref}")
    elif quorum > len(pods):
        yield Change("create", f"create {counted(quorum - len(pods), 'more member')}")


def _missing_claims(simulator: Simulator, pod: Pod) -> Iterator[str]:
    made = {each.name for each in pod.generated_claims}
    for claim in pod.spec.resource_claims:
        kind = "ResourceClaim" if claim.resource_claim_name else "ResourceClaimTemplate"
        name = claim.resource_claim_name or claim.resource_claim_template_name
        if claim.name not in made and not simulator.api.peek(f"{API_VERSION}/{kind}", name, pod.namespace):
            yield f"{kind} {pod.namespace}/{name}"


def add_members(simulator: Simulator, like: Pod, members: int) -> list[Pod]:
    manifest, added = simulator.api.find(pod_address(like)), list[Pod]()
    for number in range(members):
        # No name in a cluster has a plus sign.
        identity = {"name": f"{like.name}+{number + 1}", "uid": f"{like.uid}+{number + 1}"}
        added += simulator.add(manifest | {"metadata": manifest["metadata"] | identity, "status": {}})
    return added


def lift_quota(simulator: Simulator, pod: Pod) -> ElasticQuota | None:
    """Takes the max off the quota that governs the pod, and returns that as it was."""
    if quota := quotas_in_force(simulator).get(pod.namespace):
        lifted = {"spec": {"max": dict.fromkeys(quota.terms.max, _NO_MAX)}}
        simulator.api.change((kind_name(ELASTIC_QUOTAS), quota.namespace, quota.name), lifted)
    return quota


def raise_max(
    simulator: Simulator, quota: ElasticQuota, pods: Sequence[Pod], gang: Gang | None
) -> Iterator[Change]:
    """Nothing if it has room for these pods."""
    asked = sum_of(pod.spec.requests.amounts for pod in pods)
    if gang and gang.group and not gang.started:
        asked = largest([asked, gang.group.min_resources])
    placed = (pod for node in simulator.snapshot.table.by_name.values() for pod in node.pods.values())
    nominees = (pod for each in simulator.nominator.by_node.values() for pod in each.values())
    own, wanted = {pod.uid for pod in pods}, Counter(asked)
    for pod in (*placed, *(each for each in nominees if each.priority >= pods[0].priority)):
        if pod.namespace == quota.namespace and pod.uid not in own:
            wanted.update(pod.held.amounts)
    if values := {
        name: as_quantity(name, wanted[name])
        for name, most in quota.terms.max.items()
        if asked.get(name) and wanted[name] > most
    }:
        yield Change("raise", f"raise the max of ElasticQuota {quota.key} to {listed(values)}", values=values)


def way_past(holding: Holding, now: float) -> Change:
    otherwise = f"or wait until {holding.gang} has started"
    if (minutes := int(holding.lent_until - now) // 60) > 0:
        text = f"declare a run time of at most {minutes}m in {RUNTIME_ANNOTATION}, {otherwise}"
        return Change("declare", text, values={RUNTIME_ANNOTATION: f"{minutes}m"})
    priority = str(holding.priority + 1)
    return Change("raise", f"raise its priority to {priority}, {otherwise}", values={"priority": priority})
