"""What every object carries, and the base of the structs that JSON is decoded into."""

from datetime import datetime

import msgspec

# Often as large as the rest of the object, and of no use to scheduling.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Wire(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """Declares only the fields that scheduling reads; the decoder skips the others."""


class Owner(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    def __post_init__(self) -> None:
        self.annotations.pop(_LAST_APPLIED, None)


class HasMetadata(Wire, frozen=True):
    metadata: Metadata


class Object(msgspec.Struct, frozen=True, gc=False, kw_only=True):
    """An API object as scheduling sees it. Objects are shared: never change one, or its dicts."""

    name: str
    namespace: str
    uid: str
    labels: dict[str, str]

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


read_metadata = msgspec.json.Decoder(HasMetadata).decode
