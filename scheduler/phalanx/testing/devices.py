"""Manifests for Dynamic Resource Allocation."""

from collections.abc import Mapping, Sequence
from typing import Any

from phalanx.model import Quantity
from phalanx.model.devices import API_VERSION, FINALIZER
from phalanx.testing.builders import Manifest

DRIVER = "gpu.example.com"
_TYPES = {bool: "bool", int: "int", str: "string"}


def make_device_class(name: str = "gpu", *selectors: str, config: Sequence[Manifest] = ()) -> Manifest:
    """With no selector it takes every device."""
    return _object("DeviceClass", {"name": name}, {"selectors": _cel(selectors), "config": list(config)})


def make_device(
    name: str,
    attributes: Mapping[str, bool | int | str | Manifest] = {},
    capacity: Mapping[str, Quantity] = {},
    **fields: Any,
) -> Manifest:
    """An entry of a slice. Give a version attribute as `{"version": "1.2.3"}`."""
    typed = {
        key: value if isinstance(value, dict) else {_TYPES[type(value)]: value}
        for key, value in attributes.items()
    }
    amounts = {key: {"value": str(value)} for key, value in capacity.items()}
    return {"name": name, "attributes": typed, "capacity": amounts, **fields}


def make_resource_slice(
    node: str | None,
    devices: int | Sequence[Manifest],
    *,
    name: str | None = None,
    driver: str = DRIVER,
    pool: str | None = None,
    generation: int = 1,
    slices: int = 1,
    **spec: Any,
) -> Manifest:
    """A number stands for `gpu-0` and so on. With no node, all nodes or those of `nodeSelector` reach it."""
    pool = pool or node or "network"
    reach = {"nodeName": node} if node else {} if spec else {"allNodes": True}
    listed = [make_device(f"gpu-{i}") for i in range(devices)] if isinstance(devices, int) else list(devices)
    membership = {"name": pool, "generation": generation, "resourceSliceCount": slices}
    body = {"driver": driver, "pool": membership, "devices": listed, **reach, **spec}
    return _object("ResourceSlice", {"name": name or f"{pool}-{driver}"}, body)


def device_request(
    name: str = "gpu", count: int | None = 1, *selectors: str, device_class: str = "gpu", **fields: Any
) -> Manifest:
    """A `count` of None asks for all."""
    amount = {"allocationMode": "All"} if count is None else {"allocationMode": "ExactCount", "count": count}
    ask = {"deviceClassName": device_class, "selectors": _cel(selectors), **amount, **fields}
    return {"name": name, "exactly": ask}


def first_available(name: str, *requests: Manifest) -> Manifest:
    """Of several `device_request`s."""
    return {"name": name, "firstAvailable": [{"name": each["name"], **each["exactly"]} for each in requests]}


def make_resource_claim(
    name: str, *requests: Manifest, namespace: str = "default", **devices: Any
) -> Manifest:
    """For one device of class `gpu`, unless requests are given. Other keywords: `constraints`, `config`."""
    spec = {"devices": {"requests": list(requests or [device_request()]), **devices}}
    return _object("ResourceClaim", {"name": name, "namespace": namespace}, spec)


def make_resource_claim_template(name: str, *requests: Manifest, **options: Any) -> Manifest:
    """Takes the arguments of `make_resource_claim`."""
    claim = make_resource_claim(name, *requests, **options)
    return _object("ResourceClaimTemplate", claim["metadata"], {"spec": claim["spec"]})


def allocated(
    claim: Manifest, node: str, devices: Sequence[str], *, pods: Sequence[Manifest] = (), driver: str = DRIVER
) -> Manifest:
    """The claim as a scheduler leaves it, with a node's devices for its first request. The pods need UIDs."""
    request = claim["spec"]["devices"]["requests"][0]["name"]
    results = [{"request": request, "driver": driver, "pool": node, "device": each} for each in devices]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    consumers = [
        {"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]} for pod in pods
    ]
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    return claim | {
        "metadata": claim["metadata"] | {"finalizers": [FINALIZER]},
        "status": {"allocation": allocation, "reservedFor": consumers},
    }


def resource_claims(*claims: str, templates: Sequence[str] = ()) -> list[Manifest]:
    """For a pod's `resourceClaims`."""
    named = [{"name": name, "resourceClaimName": name} for name in claims]
    return named + [{"name": name, "resourceClaimTemplateName": name} for name in templates]


def _cel(selectors: Sequence[str]) -> list[Manifest]:
    return [{"cel": {"expression": selector}} for selector in selectors]


def _object(kind: str, metadata: Manifest, spec: Manifest) -> Manifest:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
