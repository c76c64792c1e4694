"""Whether each node takes copies of a pod until its own filters refuse one, whatever the others hold."""

from collections.abc import Sequence

from phalanx.framework import Depends, FilterPlugin, Plugin, Point
from phalanx.framework.filter_step import FilterStep
from phalanx.model import Pod, SpreadConstraint, compile_selector
from phalanx.simulate.sieve import Sieve
from phalanx.simulate.simulator import Simulator

_BUILT_IN = "phalanx_plugins."
_CAN_REFUSE = (Point.PRE_ENQUEUE, Point.PRE_FILTER, Point.FILTER, Point.RESERVE, Point.PERMIT, Point.PRE_BIND)
# What these say of a pod, outside Filter, does not change as its copies are placed.
_STEADY = frozenset({"SchedulingGates", "NodeAffinity", "Coscheduling", "GangTopology"})
_QUOTA = "CapacityScheduling"
SPREAD, _RESERVATION = "PodTopologySpread", "Reservation"


def can_count_apart(simulator: Simulator, sieve: Sieve, first: Sequence[Pod], second: Sequence[Pod]) -> bool:
    """Given two copies, of which the sieve has the second. Held nodes and a `sole_spread` are left aside."""
    if sieve.refusal or _spread_counts_a_nominee(sieve):
        return False
    return _nodes_are_independent(simulator, sieve) and _are_alike(sieve, first, second)


def steps_by_node(sieve: Sieve) -> list[FilterStep]:
    return [step for step in sieve.steps if step.name != SPREAD]


def sole_spread(sieve: Sieve) -> SpreadConstraint | None:
    """A lone pod's hard spread constraint, if it has just one and that is enforced."""
    pod = sieve.pod
    hard = [
        each for each in pod.spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"
    ]
    is_enforced = any(step.name == SPREAD for step in sieve.steps)
    return hard[0] if len(hard) == 1 and is_enforced and not pod.group else None


def _nominees(sieve: Sieve) -> list[Pod]:
    return [each for pods in sieve.framework.handle.nominator.by_node.values() for each in pods.values()]


def _spread_counts_a_nominee(sieve: Sieve) -> bool:
    """It counts only against its own node, so the order in which a domain's nodes fill decides the total."""
    if not (spread := sole_spread(sieve)):
        return False
    selector = compile_selector(spread.label_selector)
    return any(
        each.namespace == sieve.pod.namespace and selector.matches(each.labels) for each in _nominees(sieve)
    )


def _are_alike(sieve: Sieve, first: Sequence[Pod], second: Sequence[Pod]) -> bool:
    """They differ in name, and those of a StatefulSet or an Indexed Job in labels that others may shun."""
    pod, handle = sieve.pod, sieve.framework.handle
    nominees = _nominees(sieve)
    # The labels that tell gangs apart are made up, so nothing selects them.
    sibling = second[-1] if second[1:] else first[0]
    if pod.labels != sibling.labels and (
        handle.snapshot.nodes_with_required_anti_affinity_pods()
        or any(each.spec.affinity_terms for each in nominees)
    ):
        return False
    if spread := sole_spread(sieve):
        selected_by = {each.key for each in compile_selector(spread.label_selector).requirements}
        if pod.spec is not sibling.spec or any(
            pod.labels.get(k) != sibling.labels.get(k) for k in selected_by
        ):
            return False
    keys = (
        {step.plugin.filter_key(each) for each in (pod, sibling, first[0])} for step in steps_by_node(sieve)
    )
    return all(len(each) == 1 and None not in each for each in keys)


def _nodes_are_independent(simulator: Simulator, sieve: Sieve) -> bool:
    pod, framework = sieve.pod, sieve.framework
    # A hold for `minResources` is on the cluster's total.
    if framework.gang_plugin and framework.gang_plugin.held():
        return False
    own = framework.handle.gang_of(pod)
    if own and own.group and (own.group.required_topology or own.group.min_resources):
        return False
    plugins = {plugin for point in _CAN_REFUSE for plugin in framework.at[point]}
    is_room_held = bool(simulator.holdings())
    return not (pod.spec.volumes or pod.spec.resource_claims) and all(
        plugin.name in sieve.state.unconcerned or _judges_nodes_apart(plugin, sieve, is_room_held)
        for plugin in plugins
    )


def _judges_nodes_apart(plugin: Plugin, sieve: Sieve, is_room_held: bool) -> bool:
    points = {point for point in _CAN_REFUSE if plugin in sieve.framework.at[point]}
    if points == {Point.FILTER} and plugin.depends_on.is_static:
        return True
    # Nothing is known of the rest of an outside plugin, which may even count the copies.
    if not type(plugin).__module__.startswith(_BUILT_IN):
        return False
    if plugin.name == _RESERVATION:
        # It has no key for a pod that must keep away from the holder's members, even off their nodes.
        has_key = isinstance(plugin, FilterPlugin) and plugin.filter_key(sieve.pod) is not None
        return has_key or not is_room_held
    if plugin.name in sieve.state.skipped_filters or plugin.name in (*_STEADY, _QUOTA):
        return True
    if plugin.name == SPREAD:
        return sole_spread(sieve) is not None
    return points == {Point.FILTER} and plugin.depends_on is Depends.AMOUNTS
