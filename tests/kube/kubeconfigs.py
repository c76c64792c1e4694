"""Other ways into a sandbox."""

import yaml


def token_in(kubeconfig):
    return yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]["token"]


def admin_token(sandbox):
    return token_in(sandbox.kubeconfig)


def write_kubeconfig(path, sandbox, *, user=None, cluster=None):
    """The sandbox's kubeconfig, with another user or with these fields of the cluster replaced."""
    document = yaml.safe_load(sandbox.kubeconfig.read_text())
    document["clusters"][0]["cluster"] |= cluster or {}
    if user is not None:
        document["users"][0]["user"] = user
    path.write_text(yaml.safe_dump(document))
    return path
