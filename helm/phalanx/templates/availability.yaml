{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "phalanx.priorityClass" . | quote }}
  labels:
    {{- include "phalanx.labels" . | nindent 4 }}
value: 1000000000
description: Keeps workloads from preempting the Phalanx scheduler.
{{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "phalanx.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "phalanx.selector" . | nindent 6 }}
{{- end }}
