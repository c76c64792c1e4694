"""Where the API server is and who we are to it. The official client's loaders do the reading."""

import os
import ssl
from pathlib import Path
from typing import Any

from phalanx.framework import ClientConfig

_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class CredentialsError(Exception):
    pass


class Credentials:
    """Every method can block, on a file or an exec plugin: call them off the event loop."""

    config: ClientConfig
    ssl: ssl.SSLContext
    authorization: str | None
    """The header's value."""

    def __init__(self, kubeconfig: str | None) -> None:
        self._in_cluster = (
            not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ and not os.getenv("KUBECONFIG")
        )
        self._kubeconfig = (
            None if self._in_cluster else kubeconfig or os.getenv("KUBECONFIG") or "~/.kube/config"
        )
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
            else:
                if os.pathsep not in self._kubeconfig:
                    # The loader passes over a missing file in silence.
                    Path(self._kubeconfig).expanduser().stat()
                config.load_kube_config(self._kubeconfig, client_configuration=loaded, persist_config=False)
            context = tls_context(
                loaded.ssl_ca_cert, None, loaded.cert_file, loaded.key_file, loaded.verify_ssl
            )
        except Exception as error:
            raise CredentialsError(f"{self._kubeconfig or 'the service account'}: {_cause(error)}") from None
        self._loaded, self.ssl = loaded, context
        self.config = ClientConfig(
            loaded.host,
            self._kubeconfig,
            loaded.ssl_ca_cert,
            loaded.cert_file,
            loaded.key_file,
            loaded.verify_ssl,
            loaded.tls_server_name,
            loaded.proxy,
        )
        self.refresh()

    def refresh(self) -> None:
        """Rereads a projected token, or reruns an exec plugin whose token is about to expire."""
        token = self._loaded.get_api_key_with_prefix("BearerToken")
        self.authorization = token.strip() if token else None


def tls_context(
    ca_file: str | None, ca_data: str | None, cert_file: str | None, key_file: str | None, verify: bool
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file, cadata=ca_data)
    # On from Python 3.13, and stricter than the certificates of many clusters.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if cert_file:
        context.load_cert_chain(cert_file, key_file)
    return context


def _cause(error: Exception) -> str:
    # A YAML error quotes the offending line, which may hold a token.
    if mark := getattr(error, "problem_mark", None):
        return f"not valid YAML at line {mark.line + 1}, column {mark.column + 1}"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return f"not a usable kubeconfig ({error})"
