"""Turns a KubeSchedulerConfiguration into profiles and settings."""

from phalanx.config.errors import ConfigError
from phalanx.config.extenders import Extender, ManagedResource, TlsConfig
from phalanx.config.loading import config_from, default_config, load_config
from phalanx.config.printing import document_of
from phalanx.config.settings import ClientConnection, Config, LeaderElection
from phalanx.config.shorthand import profile_of

__all__ = [
    "ClientConnection",
    "Config",
    "ConfigError",
    "Extender",
    "LeaderElection",
    "ManagedResource",
    "TlsConfig",
    "config_from",
    "default_config",
    "document_of",
    "load_config",
    "profile_of",
]
