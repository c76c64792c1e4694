"""Puts a preemption to extenders between cycles, before anybody is evicted."""

from collections.abc import Callable, Collection, Mapping, Sequence

from phalanx.engine.extender_calls import ExtenderCaller
from phalanx.engine.units import Unit
from phalanx.framework.extender import Extender, ExtenderError
from phalanx.framework.plugin import Remedy
from phalanx.model import Pod

_Victims = Mapping[str, Sequence[Pod]]
_VETOED = Remedy({}, message="preemption: the extenders accepted none of the candidate nodes.")


class Vetting(ExtenderCaller):
    def vets(self, unit: Unit, pods: Collection[Pod], remedy: Remedy, then: Callable[[Remedy], None]) -> bool:
        """Whether a preemption must first be put to extenders. If so, `then` gets what they leave of it."""
        nominated = [pod for pod in pods if pod.uid in (remedy.nominate or ())]
        if not remedy.victims or not any(map(self._vetters_of, nominated)):
            return False
        self._queue.hold(unit)
        self._host.spawn(self._vet(unit, nominated, remedy, then))
        return True

    def _vetters_of(self, pod: Pod) -> list[Extender]:
        return [each for each in self._shared.extenders if each.preempts and each.is_interested(pod)]

    async def _vet(self, unit: Unit, pods: list[Pod], remedy: Remedy, then: Callable[[Remedy], None]) -> None:
        options = [remedy, *remedy.alternatives]
        wanted: dict[str, Sequence[str]] = {}
        outcome: Remedy | Exception
        try:
            for pod in pods:
                places = [(option.nominate or {})[pod.uid] for option in options]
                proposed = {
                    name: _on(name, option.victims) for name, option in zip(places, options, strict=True)
                }
                # A gang's member may take room that is free already.
                if not any(proposed.values()):
                    continue
                accepted = await self._accepted(pod, proposed)
                options = [option for name, option in zip(places, options, strict=True) if name in accepted]
                wanted |= {name: (*wanted.get(name, ()), *uids) for name, uids in accepted.items()}
                if not options:
                    break
            outcome = self._amended(options[0], wanted) if options else _VETOED
        except Exception as error:
            outcome = error
        self._inbox.post(self._vetted, unit, outcome, then)

    async def _accepted(self, pod: Pod, proposed: _Victims) -> Mapping[str, Sequence[str]]:
        snapshot = self._shared.cache.snapshot
        for extender in self._vetters_of(pod):
            if proposed:
                try:
                    answer = await extender.preempt(pod, proposed)
                except ExtenderError as error:
                    self._tolerate(error, extender.ignorable)
                else:
                    proposed = {
                        name: _on(name, list(filter(None, map(snapshot.pod, uids))))
                        for name, uids in answer.items()
                        if name in proposed
                    }
        return {name: [victim.uid for victim in victims] for name, victims in proposed.items()}

    def _amended(self, remedy: Remedy, wanted: Mapping[str, Sequence[str]]) -> Remedy:
        """An extender may add victims. It cannot spare any, for then the pod would not fit."""
        snapshot = self._shared.cache.snapshot
        added = (
            snapshot.pod(uid) for name in (remedy.nominate or {}).values() for uid in wanted.get(name, ())
        )
        victims = {victim.uid: victim for victim in (*remedy.victims, *filter(None, added))}
        return remedy._replace(victims=tuple(victims.values()))

    def _vetted(self, unit: Unit, outcome: Remedy | Exception, then: Callable[[Remedy], None]) -> None:
        unit.must_back_off = True
        if isinstance(outcome, Exception):
            self._fail(unit, outcome)
        else:
            then(outcome)
        self._queue.release(unit, self._shared.now)


def _on(node_name: str, pods: Sequence[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.node_name == node_name]
