apiVersion: v2
name: phalanx
description: A fast Kubernetes gang scheduler for shared GPU clusters
type: application
version: 0.3.0
appVersion: "0.3.0"
keywords: [scheduler, gang-scheduling, gpu]
