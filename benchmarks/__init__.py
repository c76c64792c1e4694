"""Phalanx against kube-scheduler. Run `python -m benchmarks --help`."""
