"""Phalanx as a child process."""

from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from typing import Self

from phalanx.testing.sandbox.process import Process


class PhalanxProcess(Process):
    port: int

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of one of its endpoints, such as /metrics."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def is_ready(self) -> bool:
        try:
            return self.get("/readyz")[0] == HTTPStatus.OK
        except ConnectionError:
            return False

    def wait_ready(self, timeout: float = 60) -> Self:
        self.wait_for(self.is_ready, "/readyz", timeout=timeout)
        return self
