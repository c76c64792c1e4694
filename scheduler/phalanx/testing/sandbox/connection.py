"""HTTP to a sandbox's API server: the one module that uses pykube."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pykube

from phalanx.testing.builders import Manifest
from phalanx.testing.sandbox.errors import ApiError

CONCURRENCY = 8
_REQUEST_SECONDS = 120


class Connection:
    """Safe to share between threads. A refusal raises ApiError; a network failure, OSError."""

    def __init__(self, kubeconfig: Path) -> None:
        config = pykube.KubeConfig.from_file(str(kubeconfig))
        adapter = pykube.http.KubernetesHTTPAdapter(config, pool_maxsize=2 * CONCURRENCY)
        self._api = pykube.HTTPClient(config, http_adapter=adapter)
        self._api.session.trust_env = False  # No proxies, no .netrc.

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """The reply: decoded if it is JSON, otherwise its text."""
        response = self._send(method, path, json=body, params=params, headers=headers)
        return _decode(response)

    def stream(self, path: str, params: Mapping[str, object]) -> Iterator[Manifest]:
        """Open a watch at once, and iterate over its events until the server ends it."""
        response = self._send("GET", path, params=params, stream=True)

        def events() -> Iterator[Manifest]:
            with response:
                yield from map(json.loads, filter(None, response.iter_lines(chunk_size=None)))

        return events()

    def close(self) -> None:
        self._api.session.close()

    def _send(self, method: str, path: str, **options: Any) -> Any:
        response = self._api.session.request(
            method, self._api.url + path, timeout=_REQUEST_SECONDS, **options
        )
        if not response.ok:
            reply = _decode(response)
            raise ApiError(response.status_code, reply["message"] if isinstance(reply, dict) else reply)
        return response


def _decode(response: Any) -> Any:
    is_json = response.headers.get("Content-Type", "").startswith("application/json")
    return response.json() if is_json else response.text
