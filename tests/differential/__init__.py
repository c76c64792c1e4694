"""Offers the same random clusters and pods to the real kube-scheduler and to Phalanx."""
