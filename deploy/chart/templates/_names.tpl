{{/* The start of every object's name: valid for a Service, and short enough for a CronJob. */}}
{{- define "gddist.name" -}}
{{- $name := ternary .Release.Name (print "gddist-" .Release.Name) (hasPrefix "gddist" .Release.Name) -}}
{{- if or (gt (len $name) 30) (contains "." $name) -}}
{{- $name = printf "%s-%s" ($name | replace "." "-" | trunc 23) (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "gddist.selector" -}}
app.kubernetes.io/name: gddist
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Takes (list ROOT SUFFIX). */}}
{{- define "gddist.metadata" -}}
{{- $root := first . -}}
name: {{ printf "%s-%s" (include "gddist.name" $root) (last .) | quote }}
namespace: {{ quote $root.Release.Namespace }}
labels:
  {{- include "gddist.selector" $root | nindent 2 }}
  app.kubernetes.io/managed-by: {{ quote $root.Release.Service }}
{{- end }}

{{- define "gddist.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (print (include "gddist.name" .) "-tls") }}
{{- end }}

{{- define "gddist.protocol" -}}
{{ ternary "tls" "tcp" .Values.tls.enabled }}
{{- end }}

{{- define "gddist.address" -}}
{{ include "gddist.protocol" . }}://{{ include "gddist.name" . }}-scheduler.{{ .Release.Namespace }}.svc:8786
{{- end }}

{{/* A store that only one pod can see would lose its runs, so it is refused. */}}
{{- define "gddist.store" -}}
{{- $mount := clean .Values.volume.mountPath -}}
{{- $store := .Values.store | default (print $mount "/runs") | trimPrefix "file://" -}}
{{- $onVolume := and .Values.volume.existingClaim (hasPrefix (print $mount "/") (print (clean $store) "/")) -}}
{{- if not (or (contains "://" $store) $onVolume) -}}
{{- fail "Every pod must reach the run store. Set store to s3://BUCKET/FOLDER, or set volume.existingClaim and keep store under volume.mountPath." -}}
{{- end -}}
{{- $store -}}
{{- end }}
