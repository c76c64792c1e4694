"""How `phalanx demo` shows the cluster. All it prints about a gang is read from the API server."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from phalanx.model import GROUP_LABEL
from phalanx.testing.builders import GPU, Manifest

_PHASE_STYLES = {"Running": "green", "Finished": "dim"}


def scheduled_condition(pod: Manifest) -> Manifest:
    """The pod's PodScheduled condition; empty until it has one."""
    conditions = pod["status"].get("conditions", [])
    return next((each for each in conditions if each["type"] == "PodScheduled"), {})


class DemoView:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False)

    def step(self, narration: str) -> None:
        self._console.print(f"\n{narration}", style="bold")

    def cluster(self, nodes: list[Manifest], groups: list[Manifest], pods: list[Manifest]) -> None:
        table = Table("gang", "pods x GPUs", "phase", "where, or why not", box=box.SIMPLE_HEAD)
        for group in groups:
            name, phase = group["metadata"]["name"], group["status"]["phase"]
            members = [pod for pod in pods if pod["metadata"]["labels"][GROUP_LABEL] == name]
            table.add_row(
                name,
                f"{len(members)} x {_gpus(members[0])}",
                Text(phase, style=_PHASE_STYLES.get(phase, "yellow")),
                "\n".join(dict.fromkeys(map(_whereabouts, members))),
            )
        self._console.print(table)
        self._console.print("  GPUs in use:", *(_usage(node, pods) for node in nodes), sep="  ")


def _gpus(pod: Manifest) -> int:
    return int(pod["spec"]["containers"][0]["resources"]["requests"][GPU])


def _whereabouts(pod: Manifest) -> str:
    if node := pod["spec"].get("nodeName"):
        return f"{pod['metadata']['name']} on {node}"
    condition = scheduled_condition(pod)
    return f"{condition['reason']}: {condition['message']}"


def _usage(node: Manifest, pods: list[Manifest]) -> str:
    name = node["metadata"]["name"]
    here = (pod for pod in pods if pod["spec"].get("nodeName") == name)
    used = sum(_gpus(pod) for pod in here if pod["status"]["phase"] != "Succeeded")
    return f"{name} {used}/{node['status']['allocatable'][GPU]}"
