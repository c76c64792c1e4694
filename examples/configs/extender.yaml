# A sidecar filters and scores nodes for the pods that ask for its resource, and accounts for it alone.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
extenders:
  - urlPrefix: http://127.0.0.1:8888/scheduler
    filterVerb: filter
    prioritizeVerb: prioritize
    weight: 5
    httpTimeout: 2s
    nodeCacheCapable: true
    managedResources:
      - name: example.com/gpu-memory
        ignoredByScheduler: true
