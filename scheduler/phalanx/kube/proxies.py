"""HTTPS_PROXY and NO_PROXY, read as Kubernetes' own programs read them."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass


def proxy_for(url: str) -> str | None:
    target, proxies = urlsplit(url), getproxies_environment()
    host, proxy = target.hostname or "", proxies.get(target.scheme)
    if not proxy or host == "localhost" or proxy_bypass(target.netloc):
        return None
    # urllib knows no address ranges, and a cluster's service range is usually given as one.
    for entry in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"
