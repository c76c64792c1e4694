"""Hard constraints that no plugin of a profile would enforce. A pod that has one is left pending."""

from phalanx.framework.status import Status
from phalanx.model import Pod


def unenforced_constraint(pod: Pod, gangs_enabled: bool) -> Status | None:
    spec = pod.spec
    if pod.defect:
        return Status.blocked("InvalidPod", f"the pod could not be read: {pod.defect}")
    if pod.group and not gangs_enabled:
        message = f"the pod is in {pod.group}, but profile {spec.scheduler_name} has Coscheduling turned off"
    elif spec.volumes:
        name = spec.volumes[0].name
        message = f'volume "{name}" is a persistent volume claim or a disk, which Phalanx does not support'
    elif spec.resource_claims:
        message = (
            f'the pod has resource claim "{spec.resource_claims[0].name}", which Phalanx does not support'
        )
    else:
        return None
    return Status.blocked("UnsupportedConstraint", message)
