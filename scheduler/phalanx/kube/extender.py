"""kube-scheduler's HTTP protocol for extenders."""

import io
import math
import re
import ssl
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec

from phalanx import config
from phalanx.cluster.cache import Cache
from phalanx.framework import ApiClient, ApiError
from phalanx.framework.extender import ExtenderError, Filtered
from phalanx.framework.ports import Manifest, map_concurrently
from phalanx.kube.tls import tls_context
from phalanx.model import PODS, Kind, Pod, Resource
from phalanx.model.meta import read_metadata

_Answer = TypeVar("_Answer")

# Extenders score from 0 to 10.
_SCORE_SCALE = 10
# Leaves room for the sum to fit in 64 bits.
_MAX_WEIGHTED_SCORE = 2**53
_MAX_ANSWER_BYTES = 256 * 2**20
_VICTIMS_READ_AT_ONCE = 16


def _keep_whole(raw: bytes | msgspec.Raw) -> Resource[msgspec.Raw]:
    meta = read_metadata(raw).metadata
    return Resource(name=meta.name, namespace="", uid=meta.uid, labels={}, body=msgspec.Raw(bytes(raw)))


WHOLE_NODES = Kind("v1", "Node", "nodes", _keep_whole)


class _Reply(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    """Go reads field names whatever their case, so extenders send several spellings: see `_folded`."""

    error: str | None = None
    nodes: dict[str, Any] | None = None
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] | None = None
    failed_and_unresolvable_nodes: dict[str, str] | None = None
    node_name_to_meta_victims: dict[str, dict[str, Any] | None] | None = None


def _folded(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in fields.items()}


def _reply(document: Any) -> _Reply:
    reply = msgspec.convert(_folded({} if document is None else document), _Reply)
    if reply.error:
        raise ValueError(reply.error)
    return reply


class HttpExtender:
    def __init__(self, settings: config.Extender, client: ApiClient, cache: Cache) -> None:
        self._settings, self._client = settings, client
        self.name = re.sub(r"[^/]*@", "", settings.url_prefix, count=1)
        self.may_bind: Callable[[], bool] = lambda: True
        self.ignorable = settings.ignorable
        self.filters, self.prioritizes = bool(settings.filter_verb), bool(settings.prioritize_verb)
        self.preempts, self.binds = bool(settings.preempt_verb), bool(settings.bind_verb)
        self._managed = {resource.name for resource in settings.managed_resources}
        sends_nodes = not settings.node_cache_capable and (self.filters or self.prioritizes)
        self._nodes = cache.store(WHOLE_NODES) if sends_nodes else None
        self._tls = settings.tls_config or config.TlsConfig()
        try:
            self._ssl = _tls_context(self._tls, settings.enable_https)
        except ValueError as error:
            raise config.ConfigError(f"extender {self.name}: tlsConfig", str(error)) from None
        self._session = aiohttp.ClientSession(
            # aiohttp rounds a time-out above its threshold up to whole seconds.
            timeout=aiohttp.ClientTimeout(total=float(settings.http_timeout), ceil_threshold=math.inf),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    def is_interested(self, pod: Pod) -> bool:
        stated = (each.resources for each in pod.spec.containers + pod.spec.init_containers if each.resources)
        return not self._managed or any(self._managed & {*each.requests, *each.limits} for each in stated)

    async def filter(self, pod: Pod, nodes: Sequence[str]) -> Filtered:
        def read(document: Any) -> Filtered:
            reply = _reply(document)
            passed = reply.node_names if self._settings.node_cache_capable else None
            if passed is None:
                items = _folded(reply.nodes or {}).get("items") or ()
                passed = [item["metadata"]["name"] for item in items]
            if unknown := set(passed).difference(nodes):
                raise ValueError(f"it passed node {min(unknown)!r:.80}, which it was not offered")
            return Filtered(passed, reply.failed_nodes or {}, reply.failed_and_unresolvable_nodes or {})

        return await self._call(self._settings.filter_verb, self._question(pod, nodes), read)

    async def prioritize(self, pod: Pod, nodes: Sequence[str]) -> Mapping[str, int]:
        def read(document: Any) -> dict[str, int]:
            scale = self._settings.weight * _SCORE_SCALE
            scores = {
                each["host"]: int(each.get("score", 0)) * scale for each in map(_folded, document or ())
            }
            if any(abs(score) > _MAX_WEIGHTED_SCORE for score in scores.values()):
                raise ValueError("a score is out of range")
            return scores

        return await self._call(self._settings.prioritize_verb, self._question(pod, nodes), read)

    async def preempt(self, pod: Pod, victims: Mapping[str, Sequence[Pod]]) -> Mapping[str, Sequence[str]]:
        def read(document: Any) -> dict[str, list[str]]:
            accepted = _reply(document).node_name_to_meta_victims or {}
            uids = {
                name: [_folded(each)["uid"] for each in _folded(chosen or {}).get("pods") or ()]
                for name, chosen in accepted.items()
            }
            return msgspec.convert(uids, dict[str, list[str]])

        everyone = [victim for pods in victims.values() for victim in pods]
        if self._settings.node_cache_capable:
            field, described = "NodeNameToMetaVictims", [{"UID": victim.uid} for victim in everyone]
        else:
            field, described = (
                "NodeNameToVictims",
                await map_concurrently(self._whole, everyone, _VICTIMS_READ_AT_ONCE),
            )
        by_uid = {victim.uid: each for victim, each in zip(everyone, described, strict=True) if each}
        proposed = {
            name: {"Pods": [by_uid[each.uid] for each in pods if each.uid in by_uid], "NumPDBViolations": 0}
            for name, pods in victims.items()
        }
        question = {"Pod": msgspec.Raw(pod.raw), "NodeNameToVictims": None, "NodeNameToMetaVictims": None}
        return await self._call(self._settings.preempt_verb, question | {field: proposed}, read)

    async def bind(self, pod: Pod, node_name: str) -> None:
        if not self.may_bind():
            raise ExtenderError(f"extender {self.name} was not asked: the Lease was not renewed in time")
        question = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node_name}
        await self._call(self._settings.bind_verb, question, _reply)

    def _question(self, pod: Pod, names: Sequence[str]) -> Manifest:
        if self._nodes is None:
            return {"Pod": msgspec.Raw(pod.raw), "Nodes": None, "NodeNames": names}
        items = [node.body for node in map(self._nodes.get, names) if node]
        return {"Pod": msgspec.Raw(pod.raw), "Nodes": {"metadata": {}, "items": items}, "NodeNames": None}

    async def _whole(self, victim: Pod) -> Manifest:
        """Bound pods are kept trimmed, so this one is read again."""
        try:
            return await self._client.get(PODS, victim.name, victim.namespace)
        except ApiError as error:
            if error.status == 404:
                return {}
            raise ExtenderError(f"extender {self.name}: reading victim {victim.key}: {error}") from None

    async def _call(self, verb: str, question: Manifest, read: Callable[[Any], _Answer]) -> _Answer:
        try:
            async with self._session.post(
                f"{self._settings.url_prefix.rstrip('/')}/{verb}",
                data=io.BytesIO(msgspec.json.encode(question)),
                headers={"Content-Type": "application/json"},
                ssl=self._ssl,
                server_hostname=self._tls.server_name or None,
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    raise ValueError(f"HTTP {response.status}")
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _MAX_ANSWER_BYTES:
                        raise ValueError(f"its answer exceeds {_MAX_ANSWER_BYTES >> 20} MiB")
            return read(msgspec.json.decode(body))
        except TimeoutError:
            cause = f"no answer within {self._settings.http_timeout:g}s"
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            # Their text is the URL, with any password.
            cause = "urlPrefix is not an http or https URL"
        except (aiohttp.ClientError, ValueError) as error:
            cause = str(error)
        except (AttributeError, KeyError, TypeError, OverflowError, RecursionError) as error:
            cause = f"its answer is not of the protocol's form ({error})"
        raise ExtenderError(f"extender {self.name}, {verb}: {cause}")


def _tls_context(tls: config.TlsConfig, enable_https: bool) -> ssl.SSLContext:
    has_ca = bool(tls.ca_file or tls.ca_data)
    # kube-scheduler reads enableHTTPS without a CA as "do not verify", and configurations rely on it.
    verify = not tls.insecure and (has_ca or not enable_https)
    # The ssl module loads a client's certificate from files only.
    with tempfile.TemporaryDirectory() if tls.cert_data or tls.key_data else nullcontext("") as folder:
        files = []
        for name, data, file in (("cert", tls.cert_data, tls.cert_file), ("key", tls.key_data, tls.key_file)):
            if data:
                Path(folder, name).write_bytes(data)
            files.append(str(Path(folder, name)) if data else file or None)
        ca_file = None if tls.ca_data else tls.ca_file or None
        return tls_context(ca_file, tls.ca_data.decode() or None, files[0], files[1], verify)
