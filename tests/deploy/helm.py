"""The real helm, pointed at a sandbox and at nothing of the user's."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.kube.kubeconfigs import write_kubeconfig

CHART = Path(__file__).parents[2] / "helm/phalanx"


class HelmError(Exception):
    pass


def helm(sandbox, *args, values=None):
    environment = {"HOME": str(sandbox.directory), "KUBECONFIG": str(sandbox.kubeconfig)}
    command = [sandbox.binary("helm"), *args, *([] if values is None else ["--values", "-"])]
    done = subprocess.run(command, input=json.dumps(values), env=environment, text=True, capture_output=True)
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def install(sandbox, release, namespace, values=None):
    """Installs, or upgrades."""
    options = ("--install", "--namespace", namespace, "--create-namespace")
    return helm(sandbox, "upgrade", release, CHART, *options, values=values)


def rendered(sandbox, values=None):
    """The objects of a release named phalanx, by kind and name."""
    documents = filter(None, yaml.safe_load_all(helm(sandbox, "template", "phalanx", CHART, values=values)))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


def service_account_token(sandbox, name, namespace):
    path = sandbox.client.path("ServiceAccount", namespace, name, "token")
    return sandbox.client.connection.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"][
        "token"
    ]


def service_account_kubeconfig(sandbox, name, namespace):
    user = {"token": service_account_token(sandbox, name, namespace)}
    return write_kubeconfig(sandbox.directory / f"as-{namespace}-{name}", sandbox, user=user)
