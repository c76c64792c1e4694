import pytest

from phalanx.testing import GPU, decode, make_container, make_pod

MI = 2**20


def box(cpu=None, name="main", sidecar=False, **requests):
    return make_container(name, requests={"cpu": cpu, **requests}, sidecar=sidecar)


def side(cpu):
    return box(cpu, "side", sidecar=True)


def pod(*containers, init=None, status=None, **spec):
    manifest = make_pod("p", containers=list(containers), init_containers=init, node="n", **spec)
    return decode(manifest | {"status": status or {}})


TOTALS = {
    "app containers add up": (pod(box(1), box(2)), 3),
    "a larger init container counts alone": (pod(box(1), init=[box(2), box(4)]), 4),
    "a smaller init container adds nothing": (pod(box(3), init=[box(2)]), 3),
    "sidecars run beside the app": (pod(box(1), init=[side(2), side(3)]), 6),
    "an init container runs beside earlier sidecars": (pod(box(1), init=[side(2), box(4)]), 6),
    "but not beside later ones": (pod(box(1), init=[box(4), side(2)]), 4),
    "a pod-level request replaces the sum": (pod(box(1), resources={"requests": {"cpu": "5"}}), 5),
    "but only for the names it has": (pod(box(1), resources={"requests": {"memory": "1Gi"}}), 1),
    "overhead comes on top of an init peak": (pod(box(1), init=[box(4)], overhead={"cpu": "1"}), 5),
    "and of a pod-level request": (pod(box(1), resources={"requests": {"cpu": "5"}}, overhead={"cpu": 1}), 6),
}


@pytest.mark.parametrize(("subject", "cores"), TOTALS.values(), ids=TOTALS)
def test_a_pod_is_totalled_by_the_rules(subject, cores):
    assert subject.spec.requests.amounts["cpu"] == subject.held.amounts["cpu"] == cores * 1000


def test_each_resource_has_its_own_peak_and_a_zero_is_no_request():
    subject = pod(box(2, memory="1Mi", **{GPU: 0}), init=[box(1, memory="3Mi")])
    assert subject.spec.requests.amounts == {"pods": 1, "cpu": 2000, "memory": 3 * MI}


def test_pod_level_requests_cover_hugepages_but_not_extended_resources():
    subject = pod(box(**{GPU: 1}), resources={"requests": {GPU: "4", "hugepages-2Mi": "4Mi"}})
    assert subject.spec.requests.amounts == {"pods": 1, GPU: 1, "hugepages-2Mi": 4 * MI}


def test_fractions_of_a_byte_are_added_before_rounding():
    assert pod(box(memory="500m"), box(memory="500m")).held.amounts["memory"] == 1


@pytest.mark.parametrize("field", ["containerStatuses", "initContainerStatuses"])
@pytest.mark.parametrize(
    ("wanted", "actual", "allocated", "pending", "held"),
    [(1, 3, 2, "", 3), (1, 2, 3, "", 3), (4, 2, 2, "Deferred", 4), (4, 2, 2, "Infeasible", 2)],
)
def test_a_resized_container_holds_its_largest_feasible_figure(
    field, wanted, actual, allocated, pending, held
):
    report = {
        "name": "main" if field == "containerStatuses" else "side",
        "resources": {"requests": {"cpu": str(actual)}},
        "allocatedResources": {"cpu": str(allocated)},
    }
    conditions = [{"type": "PodResizePending", "status": "True", "reason": pending}] * bool(pending)
    app, init = (box(wanted), None) if field == "containerStatuses" else (box(), [side(wanted)])
    subject = pod(app, init=init, status={field: [report], "conditions": conditions})
    assert subject.held.amounts["cpu"] == held * 1000
    assert subject.spec.requests.amounts["cpu"] == wanted * 1000


SCORED = {
    "each silent container gets defaults": (pod(box(), box()), 200, 400),
    "an explicit zero stays zero": (pod(box(0, memory=0)), 0, 0),
    "a default fills in one resource": (pod(box(1), box(memory="1Mi")), 1100, 201),
    "a silent init container can be the peak": (pod(box("10m", memory="1Mi"), init=[box()]), 100, 200),
    "under pod-level requests, only what nobody asks for gets a default": (
        pod(box(memory="1Mi"), box(), resources={"requests": {"cpu": "1"}}),
        1000,
        1,
    ),
}


@pytest.mark.parametrize(("subject", "millicores", "mebibytes"), SCORED.values(), ids=SCORED)
def test_scoring_assumes_defaults(subject, millicores, mebibytes):
    assert subject.held.scored == {"cpu": millicores, "memory": mebibytes * MI}


def test_filtering_assumes_none():
    assert pod(box()).spec.requests.amounts == {"pods": 1}
