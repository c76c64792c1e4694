"""PodGroups of each CRD through the real API server."""

import pytest

from phalanx.testing import make_gang, make_node, make_pod, make_pod_group, make_pods
from phalanx.testing.sandbox import ApiError, wait_until
from tests.e2e.observing import placements, wait_for_events, wait_for_placements, wait_for_refusal

OURS, VOLCANO = "scheduling.x-k8s.io/v1alpha1", "scheduling.volcano.sh/v1beta1"
CRD = "CustomResourceDefinition"
TEXT, COUNT = {"type": "string"}, {"type": "integer", "format": "int32"}
AMOUNTS = {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": True}}
COUNTS = {"phase": TEXT, "running": COUNT, "succeeded": COUNT, "failed": COUNT}


def crd(api_version, spec, status, has_subresource=True):
    group, version = api_version.split("/")
    parts = {"spec": spec | {"minMember": COUNT, "minResources": AMOUNTS}, "status": COUNTS | status}
    properties = {name: {"type": "object", "properties": fields} for name, fields in parts.items()}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
        "subresources": {"status": {}} if has_subresource else {},
    }
    names = {"kind": "PodGroup", "plural": "podgroups"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": CRD,
        "metadata": {"name": f"podgroups.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [served]},
    }


def path(api_version, name=""):
    return f"/apis/{api_version}/namespaces/default/podgroups/{name}".rstrip("/")


def create_group(api, group):
    """Waits, since a new or changed CRD takes a moment to be served."""
    wait_until(lambda: api.accepts("POST", path(group["apiVersion"]), group), "the group to be accepted")


def read(api, name, api_version=OURS):
    return api.connection.request("GET", path(api_version, name))


def wait_for_phase(api, name, phase, api_version=OURS):
    def shown():
        status = read(api, name, api_version).get("status", {})
        return status.get("phase") == phase and status

    return wait_until(shown, f"{name} to be {phase}")


@pytest.fixture
def upstream_crd(api):
    """Gives the installed CRD the shape of scheduler-plugins' own, which checks less."""
    name = "podgroups.scheduling.x-k8s.io"
    ours = api.get(CRD, name)["spec"]["versions"]
    status = {"occupiedBy": TEXT, "scheduleStartTime": TEXT | {"format": "date-time"}}
    theirs = crd(OURS, {"scheduleTimeoutSeconds": COUNT}, status)["spec"]["versions"]
    api.patch(CRD, name, {"spec": {"versions": theirs}})
    probe = path(OURS) + "?dryRun=All", make_pod_group("probe", 1, timeout=-1)
    wait_until(lambda: api.accepts("POST", *probe), "the other schema")
    yield
    api.patch(CRD, name, {"spec": {"versions": ours}})
    wait_until(lambda: not api.accepts("POST", *probe), "our schema")


@pytest.fixture
def install_volcano(api):
    name = "podgroups.scheduling.volcano.sh"
    yield lambda has_subresource: api.create(crd(VOLCANO, {"queue": TEXT}, {}, has_subresource))
    api.delete(CRD, name)
    wait_until(lambda: not api.exists(CRD, name), "the CRD to go")


@pytest.mark.parametrize(
    "spec", [{"minMember": 0}, {"scheduleTimeoutSeconds": -1}, {"minResources": {"cpu": "lots"}}]
)
def test_our_crd_refuses_an_invalid_spec(api, spec):
    with pytest.raises(ApiError, match=next(iter(spec))):
        api.create(make_pod_group("invalid", 1) | {"spec": spec})


def test_groups_get_status_and_events_under_the_crd_of_scheduler_plugins(api, upstream_crd, start_phalanx):
    api.create(make_node("node"), *make_gang("theirs", 2, scheduler="another"))
    untouched = read(api, "theirs")
    start_phalanx()
    api.create(*make_gang("g", 2), *make_gang("short", 3, min_member=4))
    api.create(make_pod_group("invalid", 1, timeout=-1), make_pod_group("empty", 2))

    status = wait_for_phase(api, "g", "Running")
    assert (status["running"], "scheduleStartTime" in status) == (2, True)
    wait_for_phase(api, "short", "Pending")
    assert "3 of 4 members exist" in wait_for_events(api, "short", "PodGroupIncomplete")[0]["note"]
    assert wait_for_refusal(api, "short-0", "3 of 4 members exist")["reason"] == "PodGroupIncomplete"

    assert "scheduleTimeoutSeconds" in wait_for_events(api, "invalid", "InvalidSpec")[0]["note"]
    wait_for_phase(api, "empty", "Pending")
    assert read(api, "theirs") == untouched
    assert api.list("v1/Event", fields="involvedObject.name=theirs") == []
    for name in ("g", "short", "invalid", "empty"):
        assert not read(api, name)["metadata"].keys() & {"finalizers", "annotations"}


def test_a_status_that_another_controller_keeps_is_left_to_it(api, start_phalanx):
    api.create(make_node("node"), *make_gang("g", 2))
    phalanx = start_phalanx()
    for _ in range(2):
        wait_for_phase(api, "g", "Running")
        api.patch(f"{OURS}/PodGroup", "g", {"status": {"phase": "Theirs"}}, status=True)
    phalanx.wait_for(lambda: "another controller keeps this status" in phalanx.log(), "it to notice")
    api.create(make_pod("g-2", group="g"), *make_gang("later", 2))
    wait_for_placements(api, 5)
    wait_for_phase(api, "later", "Running")
    assert wait_for_phase(api, "g", "Theirs")["running"] == 2


@pytest.mark.parametrize("has_subresource", [True, False])
def test_a_volcano_group_is_served_once_its_crd_appears(api, install_volcano, start_phalanx, has_subresource):
    def group(name):
        return make_pod_group(name, 2) | {"apiVersion": VOLCANO, "status": {}}

    joins = {"scheduling.k8s.io/group-name": "g"}
    api.create(make_node("first", gpus=1), *make_pods(2, scheduler="volcano", gpus=1, annotations=joins))
    start_phalanx("--scheduler-name", "volcano")
    assert wait_for_refusal(api, "pod-0")["reason"] == "PodGroupNotFound"
    install_volcano(has_subresource)
    create_group(api, group("g"))
    create_group(api, group("no-pods-yet"))
    wait_for_phase(api, "no-pods-yet", "Inqueue", VOLCANO)
    wait_for_refusal(api, "pod-0", "needs 2 members placed together")
    assert placements(api) == {}
    api.create(make_node("second", gpus=1))
    assert wait_for_phase(api, "g", "Running", VOLCANO)["running"] == 2
