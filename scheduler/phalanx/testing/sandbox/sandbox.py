"""The sandbox's life cycle, and the programs that can be started against it."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

import yaml

from phalanx.testing.builders import Manifest
from phalanx.testing.sandbox.binaries import ensure_binaries
from phalanx.testing.sandbox.client import Client
from phalanx.testing.sandbox.control_plane import start_control_plane
from phalanx.testing.sandbox.crds import install_crds
from phalanx.testing.sandbox.errors import SandboxError
from phalanx.testing.sandbox.process import Process, free_ports
from phalanx.testing.sandbox.scheduler import PhalanxProcess
from phalanx.testing.sandbox.supervisor import Supervisor

_CONFIG_TYPE = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
# Not the nodes' own, which would taint the simulated ones for sending no heartbeat.
_USUAL_CONTROLLERS = (
    *("cronjob", "daemonset", "deployment", "job", "replicaset", "replicationcontroller", "statefulset"),
    *("disruption", "garbagecollector", "namespace", "podgc", "resourcequota", "ttl-after-finished"),
    *("ephemeral-volume", "persistentvolume-binder", "pv-protection", "pvc-protection"),
    "resourceclaim-controller",
)


class Sandbox:
    """A real etcd and kube-apiserver, with no nodes, for the length of a `with` block.

    `kubelet` starts the simulated kubelet and `crds` installs crds/. The attributes exist once it is entered.
    """

    binaries: Path
    directory: Path
    kubeconfig: Path
    scheduler_kubeconfig: Path
    """What `start_phalanx` uses: the administrator's, until it is set to another."""
    client: Client
    etcd: Process
    api_server: Process

    def __init__(self, *, kubelet: bool = True, crds: bool = True) -> None:
        self._wants_kubelet = kubelet
        self._wants_crds = crds

    def __enter__(self) -> Self:
        self.binaries = ensure_binaries()
        with ExitStack() as cleanup:
            self._supervisor = Supervisor()
            cleanup.callback(self._supervisor.close)
            self.directory = self._supervisor.directory
            self.kubeconfig = self.scheduler_kubeconfig = self.directory / "kubeconfig"
            self.etcd, self.api_server = start_control_plane(self._supervisor, self.binaries, self.kubeconfig)
            self._services = [self.etcd, self.api_server]
            self.client = Client(self.kubeconfig)
            cleanup.callback(self.client.connection.close)
            self.api_server.wait_for(self._is_ready, "/readyz")
            if self._wants_kubelet:
                self._services.append(self.start_kubelet())
            if self._wants_crds:
                self.install_crds()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def check_running(self) -> None:
        """Raise if a part of the sandbox itself has died."""
        for service in self._services:
            service.check_running()

    def restart_api_server(self, timeout: float = 60) -> None:
        """Kill it and start it again, on the same port and data."""
        old = self.api_server
        old.kill()
        self.api_server = self._supervisor.start(Process, old.name, *old.command)
        self._services[self._services.index(old)] = self.api_server
        self.api_server.wait_for(self._is_ready, "/readyz", timeout=timeout)

    def install_crds(self) -> None:
        install_crds(self.client)

    def binary(self, name: str) -> Path:
        """The path of a bundled program, such as kubectl or helm."""
        if not (self.binaries / name).is_file():
            raise SandboxError(f"{self.binaries} has no {name}")
        return self.binaries / name

    def start_kubelet(self) -> Process:
        program = "from phalanx.testing.sandbox.kubelet import main; main()"
        return self._supervisor.start(Process, "kubelet", sys.executable, "-c", program, self.kubeconfig)

    def start_kube_scheduler(self, config: Manifest | None = None) -> Process:
        """`config` holds KubeSchedulerConfiguration fields. Leader election is off by default."""
        settings = {"leaderElection": {"leaderElect": False}, **(config or {})}
        connection = {**settings.get("clientConnection", {}), "kubeconfig": str(self.kubeconfig)}
        path = self._write_config({**settings, "clientConnection": connection})
        return self._start_component("kube-scheduler", f"--config={path}")

    def start_controller_manager(self, controllers: Sequence[str], *args: str) -> Process:
        """Run the named controllers, such as "job" or "garbagecollector"."""
        return self._start_component(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--leader-elect=false",
            *args,
        )

    def start_usual_controllers(self) -> None:
        """Those that make pods and claims, and clean up after them. They count as a part of the sandbox."""
        self._services.append(self.start_controller_manager(_USUAL_CONTROLLERS))

    def start_phalanx(
        self, *args: str, config: Manifest | None = None, leader_elect: bool = False, wait: bool = True
    ) -> PhalanxProcess:
        """Run `phalanx run` with these extra arguments, and wait for /readyz unless told not to."""
        (port,) = free_ports(1)
        process = self._supervisor.start(
            PhalanxProcess,
            "phalanx",
            *(sys.executable, "-m", "phalanx", "run", "--kubeconfig", self.scheduler_kubeconfig),
            *([] if leader_elect else ["--no-leader-elect"]),
            *("--listen", f"127.0.0.1:{port}"),
            *([] if config is None else ["--config", str(self._write_config(config))]),
            *args,
        )
        process.port = port
        return process.wait_ready() if wait else process

    def _start_component(self, name: str, *args: str) -> Process:
        return self._supervisor.start(Process, name, self.binary(name), "--secure-port=0", *args)

    def _write_config(self, config: Manifest) -> Path:
        with NamedTemporaryFile("w", dir=self.directory, suffix=".yaml", delete=False) as file:
            yaml.safe_dump(_CONFIG_TYPE | config, file)
        return Path(file.name)

    def _is_ready(self) -> bool:
        self.etcd.check_running()
        return all(self.client.accepts("GET", path) for path in ("/readyz", "/api/v1/namespaces/default"))
