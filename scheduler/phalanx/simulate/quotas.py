"""The ElasticQuotas of a simulation."""

from phalanx.model import ELASTIC_QUOTAS, ElasticQuota
from phalanx.model.quota import QuotasInForce
from phalanx.simulate.simulator import Simulator
from phalanx.simulate.stored import kind_name


def quotas_in_force(simulator: Simulator) -> dict[str, ElasticQuota]:
    """By namespace. None is, if no plugin enforces them."""
    if ELASTIC_QUOTAS not in simulator.engine.kinds:
        return {}
    quotas = QuotasInForce()
    for stored in simulator.api.by_kind[kind_name(ELASTIC_QUOTAS)].values():
        quotas.note(None, stored.decoded(ELASTIC_QUOTAS))
    governed = sorted(simulator.engine.shared.shares.by_namespace)
    return {namespace: quota for namespace in governed if (quota := quotas.get(namespace))}
