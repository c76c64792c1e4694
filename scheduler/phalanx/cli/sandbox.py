"""`phalanx sandbox`."""

import shlex
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from phalanx.cli.endings import sandbox_command
from phalanx.cli.output import tell

_INSTRUCTIONS = """\
The sandbox is ready: {nodes} nodes with {gpus} GPUs each.
kubeconfig: {kubeconfig}

In another terminal:

  export KUBECONFIG={quoted_kubeconfig}
  export PATH={tools}:"$PATH"    # the bundled kubectl and helm
  kubectl get nodes
  {python} -m phalanx run --kubeconfig "$KUBECONFIG"

Pods with `schedulerName: phalanx` are then bound and shown as Running, though nothing runs.
One annotated {run_seconds}: "30" succeeds after 30 s.
There is no kube-scheduler, so other pods stay Pending.
Ctrl-C stops the sandbox and deletes it."""


def _quantity(text: str) -> str:
    from phalanx.model import parse_exact

    try:
        parse_exact(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return text


def sandbox(
    nodes: Annotated[int, typer.Option(min=0, help="How many nodes to simulate.")] = 4,
    gpus: Annotated[int, typer.Option(min=0, help="GPUs a node.")] = 8,
    cpu: Annotated[str, typer.Option(callback=_quantity, help="CPU a node.")] = "32",
    memory: Annotated[str, typer.Option(callback=_quantity, help="Memory a node.")] = "128Gi",
    kubelet: Annotated[bool, typer.Option(help="Move pod phases and finish deletions.")] = True,
    controllers: Annotated[bool, typer.Option(help="Make the pods of Jobs, Deployments and so on.")] = True,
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
        if controllers and (cluster.binaries / "kube-controller-manager").is_file():
            cluster.start_usual_controllers()
        elif controllers:
            tell("Note", f"{cluster.binaries} has no kube-controller-manager, so Jobs will get no pods")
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
