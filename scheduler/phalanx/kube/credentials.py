"""Where the API server is and who we are to it. The official client's loaders do the reading."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from phalanx.framework import ClientConfig
from phalanx.kube.proxies import proxy_for
from phalanx.kube.tls import tls_context

HOME_KUBECONFIG = "~/.kube/config"
_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class CredentialsError(Exception):
    pass


class Credentials:
    """Every method can block, on a file or an exec plugin: call them off the event loop."""

    config: ClientConfig
    ssl: ssl.SSLContext
    authorization: str | None
    """The header's value."""

    def __init__(self, kubeconfig: str | None, context: str | None = None) -> None:
        is_named = kubeconfig or context or os.getenv("KUBECONFIG")
        self._in_cluster = not is_named and "KUBERNETES_SERVICE_HOST" in os.environ
        self.context_namespace: str | None = None
        self._kubeconfig = (
            None if self._in_cluster else kubeconfig or os.getenv("KUBECONFIG") or HOME_KUBECONFIG
        )
        # Both are fixed by the first load: `kubectl config use-context` must not move a running scheduler.
        self._context = context
        self._server: str | None = None
        self._has_token_file = False
        self.reload()

    @property
    def own_namespace(self) -> str | None:
        return _NAMESPACE_FILE.read_text().strip() if self._in_cluster else None

    def reload(self) -> None:
        from kubernetes import client, config

        loaded: Any = client.Configuration()
        try:
            if self._kubeconfig is None:
                config.load_incluster_config(loaded)
                proxy = None
            else:
                proxy = self._load_kubeconfig(self._kubeconfig, loaded).get("proxy-url")
            context = tls_context(
                loaded.ssl_ca_cert, None, loaded.cert_file, loaded.key_file, loaded.verify_ssl
            )
            authorization = _authorization(loaded)
        except Exception as error:
            raise CredentialsError(f"{self._kubeconfig or 'the service account'}: {_cause(error)}") from None
        settings = ClientConfig(
            loaded.host,
            self._kubeconfig,
            loaded.ssl_ca_cert,
            loaded.cert_file,
            loaded.key_file,
            loaded.verify_ssl,
            loaded.tls_server_name or None,
            proxy or proxy_for(loaded.host),
        )
        self._loaded, self.ssl, self.config, self.authorization = loaded, context, settings, authorization

    def refresh(self) -> None:
        """Rereads a token's file, or reruns an exec plugin whose token is about to expire."""
        if self._has_token_file:
            self.reload()
        else:
            self.authorization = _authorization(self._loaded)

    def _load_kubeconfig(self, paths: str, loaded: Any) -> Mapping[str, Any]:
        """Returns the cluster's entry. The checks are for faults that the loader passes over in silence."""
        from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

        if os.pathsep not in paths:
            Path(paths).expanduser().stat()
        document: Any = KubeConfigMerger(paths).config
        if document is None:
            raise CredentialsError("none of these files exists")
        name = self._context or document["current-context"]
        if document["contexts"].get_with_name(name, safe=True) is None:
            raise CredentialsError(f"there is no context {name}" if name else "no context is current")
        context = document["contexts"].get_with_name(name)["context"]
        self.context_namespace = context.safe_get("namespace")
        cluster = _drop_blanks(document["clusters"].get_with_name(context["cluster"])["cluster"].value)
        user_name = context.safe_get("user")
        user = _drop_blanks(document["users"].get_with_name(user_name)["user"].value) if user_name else {}
        server = cluster.get("server", "")
        if urlsplit(server).scheme not in ("http", "https") or not urlsplit(server).hostname:
            raise CredentialsError(f"cluster {context['cluster']} needs a server such as https://HOST:PORT")
        if self._server not in (None, server):
            raise CredentialsError(f"context {name} now names another server")
        # Quoted, "false" would count as true.
        if not isinstance(cluster.get("insecure-skip-tls-verify", False), bool):
            raise CredentialsError("insecure-skip-tls-verify must be true or false, without quotes")
        KubeConfigLoader(document, name, config_base_path=None).load_and_set(loaded)
        if "exec" in user and not (loaded.api_key or loaded.cert_file):
            raise CredentialsError(f"the exec plugin of user {user_name} gave no credentials")
        self._context, self._server, self._has_token_file = name, server, "tokenFile" in user
        return cluster


def _drop_blanks(entry: dict[str, Any]) -> dict[str, Any]:
    """In place. To kubectl a blank field is absent; to the loader it hides the field's alternative."""
    for field in [field for field, value in entry.items() if value in ("", None)]:
        del entry[field]
    return entry


def _authorization(loaded: Any) -> str | None:
    header: str | None = loaded.get_api_key_with_prefix("BearerToken")
    # A token file ends with a line break, which would end the header.
    return " ".join(header.split()) if header else None


def _cause(error: Exception) -> str:
    # A YAML error quotes the offending line, which may hold a token.
    if mark := getattr(error, "problem_mark", None):
        return f"not valid YAML at line {mark.line + 1}, column {mark.column + 1}"
    if isinstance(error, UnicodeError):
        return "not UTF-8 text"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, CredentialsError | ValueError):
        return str(error)
    return f"not a usable kubeconfig ({error})"
