apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: phalanx
    plugins:
      multiPoint:
        enabled:
          - name: GpuReserve
    pluginConfig:
      - name: GpuReserve
        args:
          millicoresPerGpu: 4000
