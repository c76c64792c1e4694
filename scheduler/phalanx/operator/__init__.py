"""The running process: wiring, status, metrics and endpoints."""
