"""Two replicas under the chart's ServiceAccount, each behind a proxy of its own."""

from contextlib import ExitStack, contextmanager

import yaml

from phalanx.testing import make_nodes
from phalanx.testing.sandbox import Sandbox, wait_until
from tests.deploy.helm import install, service_account_token
from tests.e2e.observing import metric
from tests.kube.faulty_proxy import faulty_proxy
from tests.kube.kubeconfigs import write_kubeconfig

NODES, GPUS = 20, 8
NAMESPACE = "scheduling"
LEASE_SECONDS = 5
_CONFIG = {
    "podMaxBackoffSeconds": 2,
    "leaderElection": {
        "leaseDuration": f"{LEASE_SECONDS}s",
        "renewDeadline": "4s",
        "retryPeriod": "0.5s",
        "resourceNamespace": NAMESPACE,
    },
}


class Replica:
    def __init__(self, sandbox, proxy, token_file):
        self._sandbox, self.proxy = sandbox, proxy
        cluster = yaml.safe_load(proxy.kubeconfig.read_text())["clusters"][0]["cluster"]
        write_kubeconfig(proxy.kubeconfig, sandbox, user={"tokenFile": str(token_file)}, cluster=cluster)
        self.start()

    def start(self):
        self.expected_exit = None
        arguments = ("--kubeconfig", str(self.proxy.kubeconfig))
        self.process = self._sandbox.start_phalanx(*arguments, config=_CONFIG, leader_elect=True, wait=False)

    def keep_alive(self):
        """As a Deployment would. Losing the Lease is the only reason to exit unasked."""
        code = self.process.exit_code
        log = self.process.log()
        assert "an error was contained" not in log, log[-4000:]
        if code is not None:
            assert code == self.expected_exit or "no longer the leader" in log, log[-4000:]
            self.start()


class Cluster:
    def __init__(self, sandbox, cleanup):
        self.sandbox, self.api = sandbox, sandbox.client
        install(sandbox, "phalanx", NAMESPACE)
        self.api.create(*make_nodes(NODES, gpus=GPUS))
        self._token_file = sandbox.directory / "token"
        self.token = None
        self.rotate_token()
        self.replicas = []
        for name in ("first", "second"):
            (folder := sandbox.directory / name).mkdir()
            self.replicas.append(
                Replica(sandbox, cleanup.enter_context(faulty_proxy(sandbox, folder)), self._token_file)
            )

    def rotate_token(self):
        """Returns the old one."""
        old, self.token = self.token, service_account_token(self.sandbox, "phalanx", NAMESPACE)
        fresh = self._token_file.with_suffix(".new")
        fresh.write_text(self.token)
        fresh.replace(self._token_file)
        return old

    def keep_alive(self):
        for replica in self.replicas:
            replica.keep_alive()

    def leader(self):
        """Once both replicas are ready."""

        def find():
            self.keep_alive()
            if all(replica.process.is_ready() for replica in self.replicas):
                return [each for each in self.replicas if metric(each.process, "phalanx_leader")]
            return None

        (leader,) = wait_until(find, "a leader and a standby", timeout=90)
        return leader


@contextmanager
def running_cluster():
    with Sandbox(kubelet=False) as sandbox, ExitStack() as cleanup:
        yield Cluster(sandbox, cleanup)
