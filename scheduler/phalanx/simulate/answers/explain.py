"""Why a pod or a gang waits."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Literal

from phalanx.config import Config, default_config
from phalanx.framework import Gang, Stage
from phalanx.manifests import InputError, Objects
from phalanx.model import GROUP_KINDS, PODS, Pod, object_key
from phalanx.simulate.answers.common import Result, counted, notes_on
from phalanx.simulate.answers.cure import Cure
from phalanx.simulate.answers.misses import Change, Miss
from phalanx.simulate.helpers import is_pending
from phalanx.simulate.options import Options
from phalanx.simulate.sieve import FilterCount
from phalanx.simulate.simulator import Cluster, Simulator, as_objects

_GROUP_WORDS = ("pg", "podgroup", "podgroups")


class GroupFacts(Result, frozen=True):
    name: str
    min_member: int | None
    """None if the PodGroup does not exist."""
    started: int
    waiting: int


class Explanation(Result, frozen=True):
    subject: str
    state: Literal["bound", "ended", "fits", "preempts", "waits"]
    """`fits` and `preempts` say what the scheduler would do with it now."""
    message: str
    reason: str = ""
    """As in the `PodScheduled` condition; `NotQueued` if the scheduler does not even try the pod."""
    placements: dict[str, str] = {}
    """Where its pods are, would go, or are nominated for."""
    victims: list[str] = []
    group: GroupFacts | None = None
    pod: str = ""
    """Whom the filters were asked about: of a gang, the first member with no node beside the others."""
    nodes: int = 0
    filters: list[FilterCount] = []
    nearest_misses: list[Miss] = []
    smallest_change: list[Change] = []
    """Together, these would start it."""
    alternative: Change | None = None
    notes: list[str] = []
    estimated_start: datetime | None = None
    """Of a gang that holds room, if the pods in its way all declare an end."""


def explain(
    cluster: Cluster,
    subject: str,
    config: Config | None = None,
    *,
    namespace: str = "default",
    exclude_nodes: Collection[str] = (),
) -> Explanation:
    """`subject` is `[pod/][NAMESPACE/]NAME` or `pg/[NAMESPACE/]NAME`. The whole queue has its turn first."""
    objects, config = as_objects(cluster), config or default_config()
    title, asked = find_subject(objects, subject, namespace)
    others = {pod.spec.scheduler_name for pod in asked}
    return QueueTurn(objects, config, others, exclude_nodes).explain(title, asked)


class QueueTurn:
    """One turn of the whole queue, in which victims are chosen but stay."""

    def __init__(
        self,
        objects: Objects,
        config: Config,
        other_schedulers: Collection[str] = (),
        exclude_nodes: Collection[str] = (),
    ) -> None:
        self._profiles = {profile.scheduler_name for profile in config.profiles}
        self._served = served = {*self._profiles, *other_schedulers}
        options = Options(
            exclude_nodes=exclude_nodes,
            ignore_pods_on_excluded_nodes=True,
            pending_pods=lambda pod: pod.spec.scheduler_name in served,
            preemption="planned",
        )
        self.simulator = Simulator(objects, config, options)
        self.notes = notes_on(self.simulator)
        self._facts = {ref: _facts(gang) for ref, gang in self.simulator.engine.shared.cache.gangs.items()}
        self._is_taken = False

    def take(self) -> None:
        if not self._is_taken:
            self.simulator.run()
            self._is_taken = True

    def covers(self, asked: Sequence[Pod]) -> bool:
        """Whether `explain` would put no further pods into the queue for these."""
        return all(pod.spec.scheduler_name in self._served for pod in asked)

    def explain(self, title: str, asked: Sequence[Pod]) -> Explanation:
        """Only once, since trying cures moves the scheduler's queue, dice and clock."""
        simulator, waiting = self.simulator, list(filter(is_pending, asked))
        notes = self.notes + [
            f"it waits for scheduler {other}; profile {simulator.framework.name} stands in for that here"
            for other in sorted({pod.spec.scheduler_name for pod in waiting} - self._profiles)
        ]
        gang = _gang(simulator, title, asked)
        facts = self._facts.get(gang.ref) if gang else None
        if not waiting:
            return _settled(title, asked, facts, notes)

        self.take()
        placements = {pod.key: node for pod in waiting if (node := simulator.node_of(pod))}
        waiting = [simulator.api.latest(pod) or pod for pod in waiting if pod.key not in placements]
        if not waiting:
            message = "nothing stops it: the scheduler would place it now"
            return Explanation(title, "fits", message, placements=placements, group=facts, notes=notes)

        status = simulator.why(waiting[0])
        nominated = {pod.key: node for pod in waiting if (node := simulator.nominator.node_of(pod))}
        victims = _victims(simulator.evicted, set(nominated.values()))
        start = next(
            (each.start for each in simulator.holdings().values() if gang and each.gang == gang.ref), None
        )
        cure = Cure(simulator, waiting, gang)
        return Explanation(
            title,
            "preempts" if nominated else "waits",
            status.message,
            status.reason,
            placements | nominated,
            victims,
            facts,
            cure.pod.key,
            len(simulator.snapshot.nodes),
            cure.filters,
            cure.misses,
            cure.changes or [Change("resolve", f"resolve: {status.message}")],
            cure.alternative,
            notes,
            datetime.fromtimestamp(int(start), UTC) if start else None,
        )


def _facts(gang: Gang) -> GroupFacts:
    quorum = gang.group.min_member if gang.group else None
    return GroupFacts(str(gang.ref), quorum, gang.started, gang.counts[Stage.UNBOUND])


def _victims(evicted: Sequence[Pod], nodes: Collection[str]) -> list[str]:
    """Those on these nodes, and the rest of their gangs."""
    units = {pod.group or pod.uid for pod in evicted if pod.node_name in nodes}
    return sorted(pod.key for pod in evicted if (pod.group or pod.uid) in units)


def find_subject(objects: Objects, subject: str, namespace: str = "default") -> tuple[str, list[Pod]]:
    """Its title and its pods."""
    first, _, rest = subject.partition("/")
    kind = first.lower() if rest and first.lower() in (*_GROUP_WORDS, "po", "pod", "pods") else ""
    given, _, name = (rest if kind else subject).rpartition("/")
    key = object_key(namespace := given or namespace, name)
    is_a_group = any(key in objects.raw(each) for each in GROUP_KINDS.values())
    if kind not in _GROUP_WORDS:
        if (pod := objects.decoded(PODS).get(key)) is None:
            hint = f"; for the PodGroup, write pg/{name}" if is_a_group else ""
            raise InputError(subject, f"there is no Pod {key}{hint}")
        return f"Pod {key}", [pod]
    pods = [pod for pod in objects.decoded(PODS).values() if pod.group and pod.group[:2] == (namespace, name)]
    if not (pods or is_a_group):
        raise InputError(subject, f"there is no PodGroup {key}")
    return f"PodGroup {key}", pods


def _gang(simulator: Simulator, title: str, pods: Sequence[Pod]) -> Gang | None:
    cache = simulator.engine.shared.cache
    if pods:
        return cache.gang_of(pods[0])
    return next(gang for ref, gang in cache.gangs.items() if title == f"PodGroup {ref.namespace}/{ref.name}")


def _settled(title: str, pods: Sequence[Pod], facts: GroupFacts | None, notes: list[str]) -> Explanation:
    if not pods and facts:
        change = Change("create", f"create {counted(facts.min_member or 1, 'member')}")
        return Explanation(
            title,
            "waits",
            "it has no pods",
            "PodGroupIncomplete",
            group=facts,
            smallest_change=[change],
            notes=notes,
        )
    bound = {pod.key: pod.node_name for pod in pods if not (pod.finished or pod.terminating)}
    if bound:
        return Explanation(title, "bound", "it is not waiting", placements=bound, group=facts, notes=notes)
    return Explanation(title, "ended", "it has finished, or is being deleted", group=facts, notes=notes)
