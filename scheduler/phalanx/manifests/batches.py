"""Sorts documents by kind and name. Of two with one name, the last counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from phalanx.manifests.documents import Document
from phalanx.manifests.errors import InputError
from phalanx.manifests.kinds import KNOWN, KindName
from phalanx.model import object_key

Batch = dict[tuple[str, str], Document]
"""By namespace and name."""


def by_kind_and_name(
    documents: Iterable[Document], namespace: str, note: Callable[[str], None]
) -> dict[KindName, Batch]:
    """Secrets are left out, and so is whatever is of an unknown kind and has no name."""
    batches: defaultdict[KindName, Batch] = defaultdict(dict)
    repeats = []
    for number, document in enumerate(documents):
        kind, identity = document.kind, document.identity
        name = identity.name or (identity.generate_name and f"{identity.generate_name}{number}")
        if not name and kind in KNOWN:
            raise InputError(document.place, f"the {kind} has no metadata.name")
        if name and kind != "Secret":
            address = document.namespace(namespace), name
            batch = batches[document.api_version, kind]
            if address in batch and kind in KNOWN and bytes(batch[address].raw) != bytes(document.raw):
                repeats.append(f"{kind} {object_key(*address)}")
            batch[address] = document
    if repeats:
        others = f" and {len(repeats) - 1:,} more are" if len(repeats) > 1 else " is"
        note(f"{repeats[0]}{others} given twice; the last one counts")
    return batches
