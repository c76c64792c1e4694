"""Lists a cluster once. It sends nothing but GET."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import aclosing
from pathlib import Path

import msgspec

from phalanx.framework import ApiError
from phalanx.kube.connection import Connection
from phalanx.kube.credentials import HOME_KUBECONFIG, Credentials, CredentialsError
from phalanx.kube.listing import identity, pages
from phalanx.kube.paths import path_of
from phalanx.manifests import InputError, Objects
from phalanx.model import AnyKind, object_key

_TRIES = 3
_LONGEST_PAUSE = 10.0
# A listing that outlasts the server's history starts again, and a busy server is asked again.
_WORTH_ANOTHER_TRY = (410, 429, 503)


class _Named(msgspec.Struct):
    name: str


class _Served(msgspec.Struct):
    resources: list[_Named]


class Reader:
    """Whatever goes wrong is raised as an InputError."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        # As for kubectl, this file comes before the service account of a pod in which the command runs.
        if not (kubeconfig or os.getenv("KUBECONFIG")) and Path(HOME_KUBECONFIG).expanduser().is_file():
            kubeconfig = HOME_KUBECONFIG
        try:
            self._credentials = Credentials(kubeconfig, context)
        except CredentialsError as error:
            raise InputError(str(error), "name a cluster with --kubeconfig, or files with --from") from None

    @property
    def namespace(self) -> str:
        return self._credentials.context_namespace or self._credentials.own_namespace or "default"

    def read(
        self,
        kinds: Iterable[AnyKind],
        advance: Callable[[int], None] = lambda _: None,
        if_allowed: Iterable[AnyKind] = (),
    ) -> Objects:
        """Every namespace is read, since all pods take room. `advance` is told how many objects came.

        A kind that is served and hidden could change the answer, so that is an error, but for `if_allowed`.
        """
        distinct: dict[tuple[str, str], AnyKind] = {}
        for kind in sorted(kinds, key=lambda kind: kind.optional):
            distinct.setdefault((kind.api_version, kind.name), kind)
        needed = set(distinct)
        for kind in if_allowed:
            distinct.setdefault((kind.api_version, kind.name), kind)
        listings = asyncio.run(self._list_all(list(distinct.values()), advance))
        objects, forbidden, hidden = Objects(), list[str](), list[str]()
        server = self._credentials.config.server
        for (name, kind), listed in zip(distinct.items(), listings, strict=True):
            if not isinstance(listed, ApiError):
                objects.put_listed(kind, listed)
            elif listed.status == 403:
                (forbidden if name in needed else hidden).append(_resource(kind))
            elif listed.status == 401:
                raise InputError(server, "the API server does not accept your credentials")
            elif not listed.status:
                raise InputError(server, str(listed))
            elif not (listed.status == 404 and kind.optional):
                raise InputError(server, f"{_resource(kind)} cannot be listed: {listed}")
        if forbidden:
            raise InputError(
                server, f"you need permission to list, in all namespaces: {', '.join(forbidden)}"
            )
        if hidden:
            objects.note(f"taken as empty, since you may not list them: {', '.join(dict.fromkeys(hidden))}")
        return objects

    async def _list_all(
        self, kinds: list[AnyKind], advance: Callable[[int], None]
    ) -> list[dict[str, msgspec.Raw] | ApiError]:
        connection = Connection(self._credentials)
        try:
            return await asyncio.gather(*(_list(connection, kind, advance) for kind in kinds))
        finally:
            await connection.close()


async def _list(
    connection: Connection, kind: AnyKind, advance: Callable[[int], None], tries: int = _TRIES
) -> dict[str, msgspec.Raw] | ApiError:
    listed = {}
    try:
        async with aclosing(pages(connection, path_of(kind))) as listing:
            async for page in listing:
                for raw in page.items or ():
                    names = identity(raw)
                    listed[object_key(names.namespace, names.name)] = raw
                advance(len(page.items or ()))
    except ApiError as error:
        if error.status == 403 and kind.optional and await _is_absent(connection, kind):
            return {}
        if tries == 1 or error.status not in _WORTH_ANOTHER_TRY:
            return error
        advance(-len(listed))
        await asyncio.sleep(min(error.retry_after, _LONGEST_PAUSE))
        return await _list(connection, kind, advance, tries - 1)
    except ValueError:
        return ApiError(0, "the answer is not that of a Kubernetes API server")
    return listed


async def _is_absent(connection: Connection, kind: AnyKind) -> bool:
    """Permission is checked before existence, but every user may ask what is served."""
    try:
        served = await connection.request("GET", path_of(kind).rpartition("/")[0])
        return all(each.name != kind.plural for each in msgspec.json.decode(served, type=_Served).resources)
    except ApiError as error:
        return error.status == 404
    except ValueError:
        return False


def _resource(kind: AnyKind) -> str:
    group = kind.api_version.rpartition("/")[0]
    return f"{kind.plural}.{group}" if group else kind.plural
