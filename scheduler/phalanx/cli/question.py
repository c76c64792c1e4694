"""What every what-if command is given. Each part is read when it is first needed."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from phalanx.cli import options
from phalanx.cli.output import tell
from phalanx.cli.progress import progress

if TYPE_CHECKING:
    from phalanx.config import Config
    from phalanx.kube.reader import Reader
    from phalanx.manifests import Objects, Template
    from phalanx.model import AnyKind


@dataclass
class Question:
    """The fields that `__init__` takes are the commands' common options."""

    sources: options.Sources = None
    kubeconfig: options.Kubeconfig = None
    context: options.Context = None
    given_namespace: options.Namespace = None
    config_file: options.ConfigFile = None
    scheduler_names: options.SchedulerNames = None
    exclude_nodes: options.ExcludedNodes = None
    output: options.Output = "table"
    more_kinds: "list[AnyKind]" = field(default_factory=list, init=False)
    """To be read from a live cluster as well, if the user may. Add to it before `objects` is used."""
    _others: "list[Config]" = field(default_factory=list, init=False)

    progress = staticmethod(progress)

    @cached_property
    def config(self) -> "Config":
        return self._load(self.config_file)

    def load_config(self, file: Path | None) -> "Config":
        """For a second configuration, call this before `objects` is used, so that its kinds are read too."""
        self._others.append(self._load(file))
        return self._others[-1]

    def _load(self, file: Path | None) -> "Config":
        from phalanx.config import load_config

        config = load_config(file, self.scheduler_names or ())
        for note in config.notes:
            self.note(note)
        return config

    @cached_property
    def namespace(self) -> str:
        return self.given_namespace or ("default" if self.sources else self._reader.namespace)

    @cached_property
    def objects(self) -> "Objects":
        from phalanx.manifests import InputError, read_objects
        from phalanx.model import NODES

        if not self.sources:
            kinds = self._needed_kinds
            with progress("reading the cluster") as advance:
                return self._reader.read(kinds, advance, self.more_kinds)
        if self.context:
            raise InputError("--context", "names a live cluster, so it cannot be used with --from")
        with progress("reading the files"):
            objects = read_objects(self.sources, self.namespace)
        objects.note_other_versions(self.kinds)
        if not objects.raw(NODES):
            objects.note(f"there is no Node in {', '.join(self.sources)}")
        return objects

    @property
    def kinds(self) -> "list[AnyKind]":
        return [*self._needed_kinds, *self.more_kinds]

    @cached_property
    def _needed_kinds(self) -> "list[AnyKind]":
        from phalanx.manifests.kinds import BESIDE_PLUGINS

        watched = [kind for each in (self.config, *self._others) for kind in watched_kinds(each)]
        return [*watched, *BESIDE_PLUGINS]

    @cached_property
    def excluded_nodes(self) -> frozenset[str]:
        from phalanx.manifests import InputError
        from phalanx.model import NODES

        names = {name.strip() for given in self.exclude_nodes or () for name in given.split(",")} - {""}
        if names and (unknown := names - self.objects.raw(NODES).keys()):
            raise InputError("--exclude-nodes", f"there is no Node {', '.join(sorted(unknown))}")
        return frozenset(names)

    def templates(self, files: list[str] | None, references: list[str] | None = None) -> "list[Template]":
        from phalanx.manifests import InputError, read_templates, template_from
        from phalanx.manifests.kinds import REPLICA_SETS
        from phalanx.manifests.references import parse_reference

        if not (files or references):
            raise InputError("", "name a pod with --pod FILE or --like KIND/NAME")
        if "-" in (files or ()) and "-" in (self.sources or ()):
            raise InputError("--pod", "standard input is already taken by --from")
        for reference in references or ():
            self.more_kinds += [parse_reference(reference, "")[0], REPLICA_SETS]
        return [
            *(read_templates(files, self.objects, self.namespace) if files else ()),
            *(template_from(each, self.objects, self.namespace) for each in references or ()),
        ]

    def note(self, text: str) -> None:
        tell("Note", text)

    def tell_notes(self) -> None:
        """Those made while reading, if anything was read."""
        for text in self.objects.notes if "objects" in vars(self) else ():
            self.note(text)

    @cached_property
    def _reader(self) -> "Reader":
        from phalanx.kube.reader import Reader

        return Reader(str(self.kubeconfig or ""), self.context)


def watched_kinds(config: "Config") -> "list[AnyKind]":
    """Plugins name them as they are set up, here on an empty cluster."""
    from phalanx.simulate import Simulator

    return Simulator((), config).engine.kinds
