"""Phalanx: a Kubernetes gang scheduler. Plugins import `phalanx.framework` and `phalanx.model`."""
