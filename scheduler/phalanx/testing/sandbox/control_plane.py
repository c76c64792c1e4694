"""Starting etcd and kube-apiserver."""

import secrets
from pathlib import Path

import yaml

from phalanx.testing.sandbox.process import Process, free_ports
from phalanx.testing.sandbox.supervisor import Supervisor


def start_control_plane(supervisor: Supervisor, binaries: Path, kubeconfig: Path) -> tuple[Process, Process]:
    """Launch etcd and the API server, and write an administrator's kubeconfig. Neither is ready yet."""
    directory = supervisor.directory
    client_port, peer_port, api_port = free_ports(3)
    etcd_url, peer_url = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    etcd = supervisor.start(
        Process,
        "etcd",
        binaries / "etcd",
        f"--data-dir={directory / 'etcd'}",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=default={peer_url}",
        "--unsafe-no-fsync",  # The data is thrown away, and the disk's speed should not show in timings.
    )

    token, tokens = secrets.token_hex(32), directory / "tokens.csv"
    _write_private(tokens, f"{token},admin,admin,system:masters\n")
    # The server makes this pair before it reads any key, so it can sign service-account tokens too.
    certificate, key = directory / "certs/apiserver.crt", directory / "certs/apiserver.key"
    api_server = supervisor.start(
        Process,
        "kube-apiserver",
        binaries / "kube-apiserver",
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={api_port}",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={certificate.parent}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-cluster-ip-range=10.96.0.0/16",
        # These two wait for controllers that do not run here.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    )

    api_server.wait_for(key.exists, "its certificate")
    cluster = {"server": f"https://127.0.0.1:{api_port}", "certificate-authority": str(certificate)}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
        "current-context": "sandbox",
    }
    _write_private(kubeconfig, yaml.safe_dump(document))
    return etcd, api_server


def _write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)
