"""URL paths of API objects."""

from urllib.parse import quote

from phalanx.model import AnyKind


def path_of(kind: AnyKind, namespace: str = "", name: str = "", subresource: str = "") -> str:
    path = f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
    if namespace:
        path += f"/namespaces/{quote(namespace, safe='')}"
    path += f"/{kind.plural}"
    if name:
        path += f"/{quote(name, safe='')}"
    return f"{path}/{subresource}" if subresource else path
