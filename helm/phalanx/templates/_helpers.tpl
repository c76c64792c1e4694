{{- define "phalanx.name" -}}
{{- ternary .Release.Name (printf "%s-phalanx" .Release.Name) (contains "phalanx" .Release.Name) | replace "." "-" -}}
{{- end }}

{{/* Releases in different namespaces may have the same name. */}}
{{- define "phalanx.clusterName" -}}
{{ include "phalanx.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "phalanx.selector" -}}
app.kubernetes.io/name: phalanx
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "phalanx.labels" -}}
{{ include "phalanx.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "phalanx.metadata" -}}
name: {{ include "phalanx.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "phalanx.labels" . | nindent 2 }}
{{- end }}

{{- define "phalanx.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "phalanx.name" .) }}
{{- else -}}
{{ required "serviceAccount.name is needed when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end -}}
{{- end }}

{{- define "phalanx.priorityClass" -}}
{{ .Values.priorityClass.name | default (ternary (include "phalanx.clusterName" .) "" .Values.priorityClass.create) }}
{{- end }}

{{/* Named for its content, so that old replicas never read a new configuration. */}}
{{- define "phalanx.configName" -}}
{{ include "phalanx.name" . }}-{{ include "phalanx.config" . | sha256sum | trunc 10 }}
{{- end }}

{{- define "phalanx.schedulerNames" -}}
{{- range $index, $profile := (include "phalanx.config" . | fromYaml).profiles -}}
{{ if $index }},{{ end }}{{ $profile.schedulerName | default "phalanx" }}
{{- end -}}
{{- end }}

{{/* Two releases with one scheduler name would each lead, and give away the same room. */}}
{{- define "phalanx.refuseSharedNames" -}}
{{- $key := "phalanx.scheduling/scheduler-names" -}}
{{- $ours := include "phalanx.schedulerNames" . -}}
{{- /* Only names that are new to this release count, since refusing an upgrade would end no clash. */ -}}
{{- $served := list -}}
{{- with lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "phalanx.clusterName" .) -}}
  {{- $served = dig "metadata" "annotations" $key $ours . | splitList "," -}}
{{- end -}}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items -}}
  {{- $notes := .metadata.annotations | default dict -}}
  {{- $release := get $notes "meta.helm.sh/release-name" -}}
  {{- $namespace := get $notes "meta.helm.sh/release-namespace" -}}
  {{- if $release -}}
    {{- range get $notes $key | splitList "," -}}
      {{- if and (has . (splitList "," $ours)) (not (has . $served)) -}}
        {{- fail (printf "release %s in namespace %s already serves %q: set schedulerNames to other names" $release $namespace .) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "phalanx.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $_ := set $config "apiVersion" "kubescheduler.config.k8s.io/v1" -}}
{{- $_ := set $config "kind" "KubeSchedulerConfiguration" -}}
{{- $election := $config.leaderElection | default dict -}}
{{- $_ := set $election "leaderElect" true -}}
{{- $_ := set $election "resourceName" (include "phalanx.name" .) -}}
{{- $_ := set $election "resourceNamespace" .Release.Namespace -}}
{{- $_ := set $config "leaderElection" $election -}}
{{- /* A configuration taken from kube-scheduler names a kubeconfig on its host. */ -}}
{{- with $config.clientConnection }}{{ $_ := unset . "kubeconfig" }}{{ end -}}
{{- if not $config.profiles -}}
  {{- $profiles := list -}}
  {{- range .Values.schedulerNames }}{{ $profiles = append $profiles (dict "schedulerName" .) }}{{ end -}}
  {{- $_ := set $config "profiles" $profiles -}}
{{- end -}}
{{- with .Values.nodePool -}}
  {{- $rules := list -}}
  {{- range $key, $value := . -}}
    {{- $rules = append $rules (dict "key" $key "operator" "In" "values" (list $value)) -}}
  {{- end -}}
  {{- $required := dict "nodeSelectorTerms" (list (dict "matchExpressions" $rules)) -}}
  {{- $args := dict "addedAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" $required) -}}
  {{- range $profile := $config.profiles -}}
    {{- range $profile.pluginConfig -}}
      {{- if eq .name "NodeAffinity" -}}
        {{- fail "nodePool sets the arguments of NodeAffinity: use it or pluginConfig, not both" -}}
      {{- end -}}
    {{- end -}}
    {{- $pool := dict "name" "NodeAffinity" "args" $args -}}
    {{- $_ := set $profile "pluginConfig" (append ($profile.pluginConfig | default list) $pool) -}}
  {{- end -}}
{{- end -}}
{{ toYaml $config }}
{{- end }}
