{{- /* Helm 4 applies a chart's crds folder over what is there, and would fail on another project's CRD. */ -}}
{{- if .Values.crds.install }}
{{- range $path, $content := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $content | toString | fromYaml }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $notes := dig "metadata" "annotations" (dict) $found }}
{{- $owner := printf "%s/%s" (get $notes "meta.helm.sh/release-namespace") (get $notes "meta.helm.sh/release-name") }}
{{- if or (not $found) (eq $owner (printf "%s/%s" $.Release.Namespace $.Release.Name)) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
