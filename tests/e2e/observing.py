"""What a user can see of the scheduler's work."""

import json

from prometheus_client.parser import text_string_to_metric_families

from phalanx.testing.sandbox import wait_until


def placements(api):
    """The node of each pod that has one."""
    pods = api.list("Pod", namespace="default", fields="spec.nodeName!=")
    return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in pods}


def wait_for_node(api, pod):
    return wait_until(lambda: api.get("Pod", pod)["spec"].get("nodeName"), f"{pod} to be bound")


def wait_for_placements(api, count):
    return wait_until(lambda: len(found := placements(api)) >= count and found, f"{count} pods to be bound")


def condition(api, pod, kind="PodScheduled"):
    conditions = api.get("Pod", pod)["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


def wait_for_refusal(api, pod, saying=""):
    """The pod's PodScheduled condition, once it is False with a message that has these words."""

    def refusal():
        shown = condition(api, pod)
        return shown.get("status") == "False" and saying in shown["message"] and shown

    try:
        return wait_until(refusal, f"{pod} to be told {saying!r}")
    except TimeoutError as error:
        raise AssertionError(f"{error}; it shows {condition(api, pod)}") from None


def events(api, name, reason):
    """The Events with this reason about the object with this name, oldest first."""
    found = api.list("events.k8s.io/v1/Event", fields=f"regarding.name={name},reason={reason}")
    return sorted(found, key=lambda event: event["eventTime"])


def wait_for_events(api, name, reason, count=1):
    def enough():
        return len(found := events(api, name, reason)) >= count and found

    return wait_until(enough, f"{count} {reason} Event(s) about {name}")


def metric(phalanx, name, **labels):
    families = text_string_to_metric_families(phalanx.get("/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    return next((each.value for each in samples if (each.name, each.labels) == (name, labels)), None)


def log_lines(phalanx):
    return [json.loads(line) for line in phalanx.log().splitlines()]
