# One process, two scheduler names: training is kept to its own pool, and notebooks never preempt.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: training
    pluginConfig:
      - name: Coscheduling
        args:
          permitWaitingTimeSeconds: 120
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - key: example.com/pool
                      operator: In
                      values: [training]
  - schedulerName: notebooks
    plugins:
      multiPoint:
        disabled:
          - name: DefaultPreemption
