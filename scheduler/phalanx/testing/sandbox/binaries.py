"""Where the control plane's programs come from."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

from phalanx.testing.sandbox.errors import SandboxError

KUBERNETES_VERSION = "1.34.3"
_PACKAGES = (
    f"kubernetes-server={KUBERNETES_VERSION}",
    f"kubernetes-client={KUBERNETES_VERSION}",
    "etcd",
    "kubernetes-helm",
)


def ensure_binaries() -> Path:
    """The folder holding etcd, kube-apiserver and the rest, downloaded into the user's cache if need be."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        if missing := [name for name in ("etcd", "kube-apiserver") if not Path(assets, name).is_file()]:
            raise SandboxError(f"KUBEBUILDER_ASSETS is {assets}, which has no {' or '.join(missing)}")
        return Path(assets).resolve()

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "phalanx")
    prefix = cache / f"control-plane-{hashlib.sha256(' '.join(_PACKAGES).encode()).hexdigest()[:12]}"
    complete = prefix / ".complete"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
            asyncio.run(_install(prefix))
            complete.touch()
    return prefix / "bin"


async def _install(prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise SandboxError(
            "Downloading the control plane needs the sandbox extra: in Phalanx's source folder, run "
            "pip install '.[sandbox]'. Or set KUBEBUILDER_ASSETS to a folder holding etcd and kube-apiserver."
        ) from None

    print(f"Downloading etcd and Kubernetes {KUBERNETES_VERSION} into {prefix} (once)...", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"], _PACKAGES, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=True)
    except Exception as error:  # rattler's exceptions share no base class.
        raise SandboxError(f"Could not download the control plane: {error}") from error
