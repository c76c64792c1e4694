import asyncio
import math
import threading
from contextlib import asynccontextmanager

import msgspec
import pytest

from phalanx.cluster.store import Store
from phalanx.kube import informer as module
from phalanx.kube.informer import Informer
from phalanx.model import POD_GROUPS, resource_kind
from phalanx.testing import make_pod_group
from phalanx.testing.sandbox import wait_until
from tests.kube.faulty_proxy import cut_after, from_a_forgotten_version, hold_until, refuse, say_nothing
from tests.kube.running import connected, on_a_loop, until

MAPS = resource_kind("v1", "ConfigMap", "configmaps", dict)
CRD = "podgroups.scheduling.x-k8s.io"
WATCH, FIRST_PAGE, LATER_PAGE = r"watch=", r"limit=\d+&continue=$", r"continue=\w"


class Mirror:
    """An informer's sink, which notes the changes in the default namespace."""

    def __init__(self):
        self.store, self.changes = Store(pytest.fail), []
        self.store.on_change(self._changed)

    def known(self, kind, name, namespace):
        return self.store.get(name, namespace)

    def put(self, kind, new):
        self.store.put(new)

    def delete(self, kind, key):
        self.store.delete(key)

    def replace(self, kind, listed, absence):
        self.store.absence = absence
        self.store.put_all(listed.values())
        self.store.keep_only(listed)

    def _changed(self, old, new):
        if (new or old).namespace == "default":
            self.changes.append(("changed" if old and new else "added" if new else "gone", (new or old).name))

    async def saw(self, count):
        await until(lambda: len(self.changes) >= count)
        changes, self.changes = self.changes, []
        return changes


@asynccontextmanager
async def following(kubeconfig, kind=MAPS):
    async with connected(kubeconfig) as connection:
        mirror = Mirror()
        mirror.informer = Informer(connection, kind, mirror)
        task = asyncio.create_task(mirror.informer.run())
        try:
            yield mirror
        finally:
            assert not task.done(), task.exception()
            task.cancel()


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr("phalanx.kube.listing._PAGE_SIZE", 3)


@on_a_loop
async def test_a_listing_is_read_in_pages_and_published_only_when_whole(api, proxy, small_pages):
    api.create(*map(config_map, "abcdefg"))
    proxy.on(LATER_PAGE, hold_until(released := threading.Event()))
    async with following(proxy.kubeconfig) as mirror:
        await until(lambda: proxy.arrivals(LATER_PAGE))
        assert (mirror.changes, mirror.informer.synced.is_set()) == ([], False)
        released.set()
        assert await mirror.saw(7) == [("added", name) for name in "abcdefg"]
        assert len(proxy.arrivals(LATER_PAGE)) == math.ceil(len(api.list("ConfigMap")) / 3) - 1


@on_a_loop
async def test_a_listing_whose_token_expires_starts_again(api, proxy, small_pages):
    api.create(*map(config_map, "abcd"))
    proxy.on(LATER_PAGE, refuse(410))
    async with following(proxy.kubeconfig) as mirror:
        assert await mirror.saw(4) == [("added", name) for name in "abcd"]
        assert len(proxy.arrivals(FIRST_PAGE)) == 2


@on_a_loop
async def test_a_broken_watch_resumes_where_it_was_without_listing(api, proxy):
    async with following(proxy.kubeconfig) as mirror:
        await mirror.informer.synced.wait()
        api.create(config_map("a"), config_map("b"))
        assert await mirror.saw(2) == [("added", "a"), ("added", "b")]
        proxy.on(WATCH, hold_until(released := threading.Event()))
        proxy.cut_watches()
        await until(lambda: len(proxy.arrivals(WATCH)) == 2)
        api.delete("ConfigMap", "a")
        api.patch("ConfigMap", "b", {"data": {"key": "value"}})
        released.set()
        assert await mirror.saw(2) == [("gone", "a"), ("changed", "b")]
        assert (len(proxy.arrivals(FIRST_PAGE)), mirror.informer.restarts) == (1, 1)


def remove_crd(api):
    api.delete("CustomResourceDefinition", CRD)
    wait_until(lambda: not api.exists("CustomResourceDefinition", CRD))


@pytest.fixture
def young_kind(sandbox):
    """Its history starts later than the cluster's."""
    sandbox.install_crds()
    yield POD_GROUPS
    remove_crd(sandbox.client)


@pytest.mark.parametrize("expiry", [refuse(410), from_a_forgotten_version], ids=["status", "in the stream"])
@on_a_loop
async def test_after_410_a_new_listing_shows_missed_deletions_and_reused_names(
    api, proxy, young_kind, expiry
):
    api.create(*(make_pod_group(name, 1) for name in ("deleted", "kept", "reused")))
    released = threading.Event()

    async def expire_later(request, forward):
        return await hold_until(released)(request, lambda request: expiry(request, forward))

    proxy.on(WATCH, expire_later)
    async with following(proxy.kubeconfig, young_kind) as mirror:
        await mirror.saw(3)
        api.delete("PodGroup", "deleted")
        api.delete("PodGroup", "reused")
        (successor,) = api.create(make_pod_group("reused", 1))
        released.set()
        assert await mirror.saw(3) == [("gone", "reused"), ("added", "reused"), ("gone", "deleted")]
        assert mirror.store.get("reused", "default").uid == successor["metadata"]["uid"]
        assert len(proxy.arrivals(FIRST_PAGE)) == 2


@on_a_loop
async def test_an_event_longer_than_aiohttps_line_limit_arrives_whole(api, sandbox):
    text = "é" * 450_000
    async with following(sandbox.kubeconfig) as mirror:
        await mirror.informer.synced.wait()
        api.create(config_map("large", text=text), config_map("next"))
        assert await mirror.saw(2) == [("added", "large"), ("added", "next")]
        assert mirror.store.get("large", "default").body["data"]["text"] == text
        assert mirror.informer.restarts == 0


@on_a_loop
async def test_a_listing_that_is_told_to_wait_waits_that_long(api, proxy):
    proxy.on(FIRST_PAGE, refuse(429, Retry_After="1"))
    async with following(proxy.kubeconfig) as mirror:
        await mirror.informer.synced.wait()
    refused, granted = proxy.arrivals(FIRST_PAGE)
    assert granted - refused >= 0.99


class WithoutData(msgspec.Struct):
    data: None = None


@on_a_loop
async def test_an_object_that_cannot_be_read_is_left_out_and_the_rest_are_kept(api, sandbox):
    api.create(config_map("bad", key="value"), config_map("good"), config_map("spoilt"))
    kind = resource_kind("v1", "ConfigMap", "configmaps", WithoutData)
    async with following(sandbox.kubeconfig, kind) as mirror:
        assert await mirror.saw(2) == [("added", "good"), ("added", "spoilt")]
        api.patch("ConfigMap", "spoilt", {"data": {"key": "value"}})
        assert await mirror.saw(1) == [("gone", "spoilt")]


@on_a_loop
async def test_an_optional_kind_is_followed_as_its_definition_comes_and_goes(api, sandbox, monkeypatch):
    monkeypatch.setattr(module, "_LOOK_FOR_ABSENT_KIND_EVERY", 0.1)
    async with following(sandbox.kubeconfig, POD_GROUPS) as mirror:
        await mirror.informer.synced.wait()
        assert "podgroups of scheduling.x-k8s.io/v1alpha1: its CRD" in mirror.store.absence
        sandbox.install_crds()
        api.create(make_pod_group("group", 1))
        assert await mirror.saw(1) == [("added", "group")]
        assert not mirror.store.absence
        remove_crd(api)
        assert await mirror.saw(1) == [("gone", "group")]


@on_a_loop
async def test_a_quiet_watch_counts_as_heard_from_and_a_stalled_one_does_not(api, proxy, monkeypatch):
    monkeypatch.setattr(module, "_SILENCE", 2.4)
    proxy.on(WATCH, say_nothing, times=2)
    async with following(proxy.kubeconfig) as mirror:
        await mirror.informer.synced.wait()
        listed_at = mirror.informer.heard_at
        await until(lambda: mirror.informer.heard_at > listed_at)
        assert len(proxy.arrivals(WATCH)) >= 3
        assert mirror.informer.heard_at > proxy.arrivals(WATCH)[2]


@on_a_loop
async def test_a_quiet_watch_behind_a_balancer_that_cuts_idle_connections_is_heard_from(
    api, proxy, monkeypatch
):
    monkeypatch.setattr(module, "_SILENCE", 4.5)
    proxy.on(WATCH, cut_after(2), times=math.inf)
    async with following(proxy.kubeconfig) as mirror:
        await mirror.informer.synced.wait()
        listed_at = mirror.informer.heard_at
        await until(lambda: mirror.informer.heard_at > listed_at)
        assert proxy.arrivals("timeoutSeconds=[12]$")
