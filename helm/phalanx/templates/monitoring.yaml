{{- $metrics := .Values.metrics }}
{{- $labels := include "phalanx.labels" . | fromYaml }}
apiVersion: v1
kind: Service
metadata:
  {{- include "phalanx.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is not ready is the one most worth scraping.
  publishNotReadyAddresses: true
  selector:
    {{- include "phalanx.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ $metrics.port }}, targetPort: metrics}
{{- if $metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "phalanx.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels $metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "phalanx.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ $metrics.serviceMonitor.interval }}}
{{- end }}
{{- if $metrics.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "phalanx.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels $metrics.alerts.labels | toYaml | nindent 4 }}
spec:
  {{- $release := printf "job=%q,namespace=%q" (include "phalanx.name" .) .Release.Namespace }}
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"phalanx\"" $release | nindent 2 }}
{{- end }}
{{- if $metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "phalanx.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels $metrics.dashboard.labels | toYaml | nindent 4 }}
data:
  phalanx.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
