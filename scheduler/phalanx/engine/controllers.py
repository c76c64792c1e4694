"""Whether pods can be deleted in the knowledge that their controller will make them again."""

from collections import defaultdict
from collections.abc import Sequence

from phalanx.framework.ports import ApiClient, ApiError, Manifest
from phalanx.model import Owner, Pod, resource_kind

JOBS = resource_kind("batch/v1", "Job", "jobs", dict)

_ALWAYS_RECREATE = {
    ("v1", "ReplicationController"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("ray.io", "RayCluster"),
}
_DEFAULT_BACKOFF_LIMIT = 6
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"


async def obstacle_to_release(client: ApiClient, pods: Sequence[Pod]) -> str:
    """Why deleting these pods could lose work or fail their job; empty if it is safe."""
    by_job: defaultdict[Owner, list[Pod]] = defaultdict(list)
    for pod in pods:
        owner = pod.controller
        if owner is None:
            return f"no controller would recreate pod {pod.name}"
        kind = owner.api_version.partition("/")[0], owner.kind
        if kind == ("batch", "Job"):
            by_job[owner].append(pod)
        elif kind not in _ALWAYS_RECREATE:
            return f"{owner.kind} {owner.name} is not known to recreate its pods without failing"
    for owner, members in by_job.items():
        try:
            job = await client.get(JOBS, owner.name, members[0].namespace)
        except ApiError as error:
            if error.transient:
                raise
            return f"Job {owner.name} could not be read: {error}"
        if job["metadata"]["uid"] != owner.uid or not _survives(job, members):
            return f"Job {owner.name} could fail or lose them (see its backoffLimit and podFailurePolicy)"
    return ""


def _survives(job: Manifest, pods: Sequence[Pod]) -> bool:
    spec, status = job.get("spec", {}), job.get("status", {})
    may_count = False
    for rule in spec.get("podFailurePolicy", {}).get("rules", ()):
        patterns = rule.get("onPodConditions", ())
        disrupted = any(
            p["type"] == "DisruptionTarget" and p.get("status", "True") == "True" for p in patterns
        )
        # The first rule that matches decides, and how the pods will exit is not known.
        if rule["action"] in ("FailJob", "FailIndex"):
            return False
        may_count |= rule["action"] == "Count"
        if disrupted:
            if not may_count:
                return True
            break
    per_index = spec.get("backoffLimitPerIndex")
    if per_index is not None and any(_index_failures(pod) >= per_index for pod in pods):
        return False
    failed = status.get("failed", 0) + len(status.get("uncountedTerminatedPods", {}).get("failed", ()))
    return bool(failed + len(pods) <= spec.get("backoffLimit", _DEFAULT_BACKOFF_LIMIT))


def _index_failures(pod: Pod) -> float:
    count = pod.annotations.get(_INDEX_FAILURES, "0")
    return int(count) if count.isdecimal() else float("inf")
