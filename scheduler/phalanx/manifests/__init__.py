"""Kubernetes manifests as people have them, turned into the objects that an API server would hold."""

from phalanx.manifests.errors import InputError
from phalanx.manifests.node_templates import read_nodes
from phalanx.manifests.objects import Objects, read_objects
from phalanx.manifests.template import Template
from phalanx.manifests.templates import (
    daemon_templates,
    read_templates,
    template_from,
    templates_of,
)

__all__ = [
    "InputError",
    "Objects",
    "Template",
    "daemon_templates",
    "read_nodes",
    "read_objects",
    "read_templates",
    "template_from",
    "templates_of",
]
