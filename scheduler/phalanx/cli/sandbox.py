"""`phalanx sandbox`."""

import shlex
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from phalanx.cli.endings import sandbox_command

_INSTRUCTIONS = """\
The sandbox is ready: {nodes} nodes with {gpus} GPUs each.
kubeconfig: {kubeconfig}

In another terminal:

  export KUBECONFIG={quoted_kubeconfig}
  export PATH={tools}:"$PATH"    # the bundled kubectl
  kubectl get nodes
  {python} -m phalanx run --kubeconfig "$KUBECONFIG"

Pods with `schedulerName: phalanx` are then bound and shown as Running, though nothing runs.
One annotated {run_seconds}: "30" succeeds after 30 s.
Ctrl-C stops the sandbox and deletes it."""


def sandbox(
    nodes: Annotated[int, typer.Option(min=0, help="How many nodes to simulate.")] = 4,
    gpus: Annotated[int, typer.Option(min=0, help="GPUs a node.")] = 8,
    cpu: Annotated[str, typer.Option(help="CPU a node.")] = "32",
    memory: Annotated[str, typer.Option(help="Memory a node.")] = "128Gi",
    kubelet: Annotated[bool, typer.Option(help="Move pod phases and finish deletions.")] = True,
    download_only: Annotated[
        bool, typer.Option("--download-only", help="Fetch the programs, print their folder and exit.")
    ] = False,
) -> None:
    """Run a throwaway Kubernetes control plane on loopback."""
    from phalanx.testing.builders import make_nodes
    from phalanx.testing.sandbox import RUN_SECONDS, Sandbox, ensure_binaries

    if download_only:
        with sandbox_command():
            typer.echo(ensure_binaries())
        return

    with suppress(KeyboardInterrupt), sandbox_command(), Sandbox(kubelet=kubelet) as cluster:
        cluster.client.create(*make_nodes(nodes, cpu=cpu, memory=memory, gpus=gpus))
        typer.echo(
            _INSTRUCTIONS.format(
                nodes=nodes,
                gpus=gpus,
                kubeconfig=cluster.kubeconfig,
                quoted_kubeconfig=shlex.quote(str(cluster.kubeconfig)),
                tools=shlex.quote(str(cluster.binaries)),
                python=shlex.quote(sys.executable),
                run_seconds=RUN_SECONDS,
            )
        )
        while True:
            cluster.check_running()
            time.sleep(1)
