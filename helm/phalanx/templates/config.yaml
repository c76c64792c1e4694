apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "phalanx.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "phalanx.config" . | nindent 4 }}
