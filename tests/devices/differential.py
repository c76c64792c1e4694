"""Clusters with devices, on which the real kube-scheduler places pod after pod.

Phalanx is then asked about the same pods in the same order, each on the cluster as kube-scheduler had left
it. The long run, for so many clusters: python -m tests.devices.differential 100
"""

import sys
from collections import Counter, defaultdict
from contextlib import closing
from typing import NamedTuple

from phalanx.config import config_from
from phalanx.model import HOSTNAME_LABEL
from phalanx.testing import Harness, make_node, make_pod
from phalanx.testing import devices as dra
from phalanx.testing.sandbox import wait_until
from tests.devices.support import CLAIM, results
from tests.differential.dice import Dice
from tests.differential.scenarios import Scenario
from tests.differential.upstream import SCORE_LINE, SETTINGS, SandboxThatLogsScores, clear, install

_PROBES = 22
_NIC, _FPGA = "nic.example.com", "fpga.example.com"
_GPU = f'device.attributes["{dra.DRIVER}"]'
_SELECTORS = (
    f'{_GPU}.model == "a100"',
    f'{_GPU}.model in ["h100", "t4"]',
    f'{_GPU}.model.upperAscii().matches("^[AH]1")',
    f"has({_GPU}.mig) && {_GPU}.mig",
    f"cel.bind(gpu, {_GPU}, !gpu.?mig.orValue(false))",
    f'{_GPU}.cuda.isGreaterThan(semver("12.0.0-rc.1"))',
    f'{_GPU}.cuda.major() < 12 || {_GPU}.cuda == semver("12.0.0")',
    f'device.capacity["{dra.DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0',
    f'device.capacity["{dra.DRIVER}"].memory.isLessThan(quantity("41G").add(1))',
    '!has(device.attributes["bus.example.com"].root)',
    '"bus.example.com" in device.attributes',
)
_CONSTRAINED = (f"{dra.DRIVER}/model", "bus.example.com/root")
_PROFILES = [
    {"schedulerName": "phalanx", "plugins": {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}}}
]


def random_scenario(seed):
    dice = Dice(seed)
    names = [f"node-{index}" for index in range(dice.randint(3, 6))]
    rack = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}]}
    objects = [
        *(make_node(name, labels={"rack": dice.one("1", "2")}) for name in names),
        dra.make_device_class("gpu", f'device.driver == "{dra.DRIVER}"'),
        dra.make_device_class("tuned", f'device.driver == "{dra.DRIVER}"', config=[_opaque("class")]),
        dra.make_device_class("nic", f'device.driver == "{_NIC}"'),
        *(each for name in names for each in _slices(dice, name)),
        dra.make_resource_slice(None, _nics(dice), driver=_NIC, pool="rack", nodeSelector=rack),
        dra.make_resource_slice(None, _nics(dice), driver=_NIC, pool="everywhere"),
        *(_claim(dice, dra.make_resource_claim, f"shared-{index}") for index in range(3)),
        *(_claim(dice, dra.make_resource_claim_template, f"template-{index}") for index in range(12)),
    ]
    probes = [
        make_pod(
            f"probe-{seed}-{index}",
            resourceClaims=dra.resource_claims(
                *(f"shared-{each}" for each in dice.some(range(3), 1, 2) if dice.chance(0.3)),
                templates=[f"template-{each}" for each in sorted(dice.some(range(12), 1, dice.one(1, 1, 2)))],
            ),
        )
        for index in range(_PROBES)
    ]
    # Whichever of equal nodes kube-scheduler picks, these meet its rarer messages.
    objects += [
        dra.make_device_class("fpga", f'device.driver == "{_FPGA}"'),
        dra.make_resource_slice(names[0], 1, driver=_FPGA),
        dra.make_resource_claim_template("classless", dra.device_request(device_class="absent")),
        dra.make_resource_claim("fpga", dra.device_request(device_class="fpga")),
    ]
    probes += [
        make_pod(f"{name}-{seed}", cpu=20, resourceClaims=dra.resource_claims("fpga", templates=templates))
        for name, templates in (("first", []), ("crowded-out", []), ("classless", ["classless"]))
    ]
    labels = {"default": {"resource.kubernetes.io/admin-access": "true"}}
    return Scenario(_PROFILES, labels, objects, probes)


def _opaque(value, *requests):
    config = {"opaque": {"driver": dra.DRIVER, "parameters": {"value": value}}}
    return config | {"requests": list(requests)} if requests else config


def _bus(dice):
    return {"bus.example.com/root": dice.one(0, 1)} if dice.chance(0.8) else {}


def _nics(dice):
    return [dra.make_device(f"nic-{index}", _bus(dice)) for index in range(dice.randint(1, 3))]


def _slices(dice, node):
    def gpus(prefix):
        for index in range(dice.randint(0, 8)):
            version = {"version": dice.one("11.8.0", "12.0.0-rc.1", "12.0.0+build", "12.10.1")}
            attributes = {"model": dice.one("a100", "h100", "t4"), "cuda": version, **_bus(dice)}
            attributes |= dice.labels({"mig": (True, False)}, 0.5)
            yield dra.make_device(
                f"{prefix}-{index}", attributes, {"memory": dice.one("16Gi", "40G", "40Gi", "80Gi")}
            )

    count = dice.one(1, 1, 2)
    for index in range(count):
        devices = list(gpus(f"gpu-{index}"))
        yield dra.make_resource_slice(node, devices, name=f"{node}-{index}", generation=2, slices=count)
    if dice.chance(0.3):
        yield dra.make_resource_slice(node, list(gpus("old")), name=f"{node}-old")


def _claim(dice, make, name):
    constrained = dice.chance(0.35)

    def ask(name, may_take_all=not constrained, **fields):
        kind = dice.choices(["gpu", "tuned", "nic", "absent"], [20, 10, 4, 1])[0]
        selectors = dice.some(_SELECTORS, 0, 2) if kind != "nic" else ()
        # kube-scheduler fails the pod if a constraint stands in the way of All.
        count = dice.one(1, 1, 1, 2, 3, None if may_take_all else 1)
        return dra.device_request(name, count, *selectors, device_class=kind, **fields)

    # It comes last among a pod's claims, since kube-scheduler keeps its devices from later ones.
    if name == "template-11":
        return make(name, ask("r0", adminAccess=True))
    # kube-scheduler loses its place in a later alternative that takes All.
    requests = [
        dra.first_available(f"r{index}", ask("a"), ask("b", may_take_all=False))
        if dice.chance(0.3)
        else ask(f"r{index}")
        for index in range(dice.one(1, 1, 2))
    ]
    names = [each["name"] for each in requests]
    names += [f"{each['name']}/{sub['name']}" for each in requests for sub in each.get("firstAvailable", ())]
    constraints = [{"matchAttribute": dice.one(*_CONSTRAINED), "requests": dice.some(names, 0, 2)}]
    config = [_opaque(f"claim-{index}", *dice.some(names, 0, 1)) for index in range(dice.randint(0, 2))]
    return make(name, *requests, constraints=constraints * constrained, config=config)


class Ruling(NamedTuple):
    pod: dict
    claims: list
    """Both as they were once kube-scheduler had answered."""
    nodes: set
    """Those that it scored, which it does if there is a choice."""


def device_hearings(seeds):
    """For each seed, the cluster's objects and a ruling on each pod."""
    with SandboxThatLogsScores(kubelet=False, crds=False) as sandbox:
        client = sandbox.client
        sandbox.start_controller_manager(["resourceclaim-controller"], "--kube-api-qps=1000")
        for seed in seeds:
            scenario = random_scenario(seed)
            objects = install(client, scenario)
            process = sandbox.start_kube_scheduler(SETTINGS | {"profiles": scenario.profiles})
            answers = [_ask(client, probe) for probe in scenario.probes]
            process.kill()
            scored = defaultdict(set)
            for name, _, node, _ in SCORE_LINE.findall(process.log()):
                scored[name].add(node)
            yield seed, objects, [Ruling(pod, claims, scored[_name(pod)]) for pod, claims in answers]
            client.delete_all("Pod")
            client.delete_all(CLAIM)
            wait_until(lambda: not client.list(CLAIM), "the claims to go", timeout=100)
            clear(client, objects)


def _ask(client, probe):
    client.create(probe)
    pod = _ruled_on(client, probe)
    references = *pod["spec"]["resourceClaims"], *pod["status"].get("resourceClaimStatuses", ())
    claims = [
        client.get(CLAIM, each["resourceClaimName"]) for each in references if "resourceClaimName" in each
    ]
    if "nodeName" not in pod["spec"]:
        client.delete("Pod", _name(pod))
    return pod, claims


def _ruled_on(client, probe):
    templates = sum("resourceClaimTemplateName" in each for each in probe["spec"]["resourceClaims"])
    for nudge in range(20):
        with closing(client.watch("Pod", fields=f"metadata.name={_name(probe)}", timeout=5)) as events:
            for event in events:
                status = event["object"]["status"]
                # The claim controller sometimes drops a claim from the status for a moment.
                if status.get("conditions") and len(status.get("resourceClaimStatuses", ())) == templates:
                    return event["object"]
        # On a busy machine the controller or kube-scheduler can miss a change, and wait for the next.
        client.patch("Pod", _name(probe), {"metadata": {"labels": {"nudge": str(nudge)}}})
    raise TimeoutError(f"{_name(probe)} got no ruling: {client.get('Pod', _name(probe))['status']}")


def compare(hearing, covered):
    """Yields the differences, and counts in `covered` what was compared."""
    seed, objects, rulings = hearing
    profiles, left = config_from({"profiles": _PROFILES}).profiles, {}
    for ruling in rulings:
        fresh = [each for each in ruling.claims if _name(each) not in left]
        blank = (each | {"metadata": each["metadata"] | {"finalizers": []}, "status": {}} for each in fresh)
        harness = Harness([*objects, *left.values(), *blank], profiles=profiles)
        for what, theirs, ours in _observations(harness, ruling, fresh):
            covered[what] += 1
            if theirs != ours:
                yield f"seed {seed}, {_name(ruling.pod)}, {what}: kube-scheduler {theirs}, Phalanx {ours}"
        if "nodeName" in ruling.pod["spec"]:
            left |= {_name(each): each for each in (ruling.pod, *ruling.claims)}


def _observations(harness, ruling, fresh):
    spec, status = dict(ruling.pod["spec"]), ruling.pod["status"]
    node = spec.pop("nodeName", "")
    pod = ruling.pod | {"spec": spec}
    yield "nodes" if node else "no node", sorted(ruling.nodes or filter(None, [node])), harness.feasible(pod)
    harness.add(pod | {"spec": spec | {"nodeSelector": {HOSTNAME_LABEL: node} if node else {}}})
    is_placed = _name(pod) in harness.run()
    if node and is_placed:
        for claim in fresh:
            ours = harness.client.peek(CLAIM, _name(claim), "default")
            yield from _compare_claims(claim, ours, is_alone=len(fresh) == 1)
    else:
        message = status["conditions"][0].get("message", "")
        kinds = [each for each in ("cannot allocate", "not available", "does not exist") if each in message]
        yield f"message: {', '.join(kinds)}", message, "" if is_placed else harness.why(_name(pod)).message


def _name(manifest):
    return manifest["metadata"]["name"]


def _compare_claims(theirs, ours, is_alone):
    """With several requests, or several slices, either may pick other devices that do as well."""
    both, spec = (theirs, ours), theirs["spec"]["devices"]
    yield "finalizers", *(each["metadata"]["finalizers"] for each in both)
    yield "consumers", *(list(each["status"]["reservedFor"]) for each in both)
    counts = [
        Counter((each["request"], each.get("adminAccess")) for each in results(claim)) for claim in both
    ]
    is_simple = is_alone and len(spec["requests"]) == 1
    if is_simple or not any("firstAvailable" in each for each in spec["requests"]):
        yield "devices for each request", *counts
    if counts[0] == counts[1] and any(map(_config, both)):
        yield "configuration", *map(_config, both)
    pools = [{each["pool"] for each in results(claim)} for claim in both]
    if pools[0] == pools[1]:
        yield "node selector", *map(_node_selector, both)


def _config(claim):
    entries = claim["status"]["allocation"]["devices"].get("config", ())
    return {
        (each["source"], each["opaque"]["parameters"]["value"], request)
        for each in entries
        for request in each.get("requests") or [""]
    }


def _node_selector(claim):
    terms = (claim["status"]["allocation"].get("nodeSelector") or {}).get("nodeSelectorTerms", ())
    return [
        (field, each["key"], each["operator"], *each["values"])
        for term in terms
        for field, requirements in term.items()
        for each in requirements
    ]


if __name__ == "__main__":
    tally = Counter()
    differences = [
        each for heard in device_hearings(range(int(sys.argv[1]))) for each in compare(heard, tally)
    ]
    print(*differences, *(f"{count:7} {what}" for what, count in sorted(tally.items())), sep="\n")
    sys.exit(bool(differences))
