{{/* What every pod's spec has. Takes (list ROOT ROLE), and ends inside `volumes`, for the caller to add to. */}}
{{- define "gddist.pod" -}}
{{- $root := first . -}}
{{- $role := last . -}}
{{- $values := $root.Values -}}
{{- if ne $role "scheduler" -}}
serviceAccountName: {{ $values.serviceAccount.existingName | default (print (include "gddist.name" $root) "-storage") | toJson }}
{{ end -}}
automountServiceAccountToken: false
{{- /* A Service named dask-* or gddist-* would turn into settings. */}}
enableServiceLinks: false
terminationGracePeriodSeconds: 10
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
  {{- with $values.user }}
  runAsUser: {{ int . }}
  {{- end }}
  {{- with $values.group }}
  runAsGroup: {{ int . }}
  fsGroup: {{ int . }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- range $key, $placement := pick (get $values $role) "nodeSelector" "tolerations" "affinity" }}
{{- with $placement }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
volumes:
  - name: tmp
    emptyDir: {}
  {{- if $values.tls.enabled }}
  - name: tls
    secret:
      secretName: {{ include "gddist.tlsSecret" $root | toJson }}
      defaultMode: 288 # 0440
  {{- end }}
  {{- if and $values.volume.existingClaim (ne $role "scheduler") }}
  - name: data
    persistentVolumeClaim:
      claimName: {{ toJson $values.volume.existingClaim }}
  {{- end }}
{{- end }}

{{/* Takes (list ROOT ROLE). */}}
{{- define "gddist.podLabels" -}}
{{ include "gddist.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The image, locked down. Takes the root. */}}
{{- define "gddist.image" -}}
image: {{ required "Set image to the one that you built from deploy/Dockerfile." .Values.image | toJson }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* What every main container has. Takes (list ROOT ROLE), and ends inside `volumeMounts`, for the caller to add to. */}}
{{- define "gddist.container" -}}
{{- $values := (first .).Values -}}
{{- $readsData := ne (last .) "scheduler" -}}
{{ include "gddist.image" (first .) }}
{{- if and $readsData $values.s3.existingSecret }}
envFrom:
  - secretRef:
      name: {{ toJson $values.s3.existingSecret }}
{{- end }}
volumeMounts:
  - name: tmp
    mountPath: /tmp
  {{- if $values.tls.enabled }}
  - name: tls
    mountPath: /etc/gddist/tls
    readOnly: true
  {{- end }}
  {{- if and $readsData $values.volume.existingClaim }}
  - name: data
    mountPath: {{ toJson $values.volume.mountPath }}
  {{- end }}
{{- end }}

{{/*
/health stalls while Python is busy, so only minutes of silence restart a container. There is no readiness probe:
it would take a busy scheduler out of its Service.
*/}}
{{- define "gddist.probes" -}}
startupProbe:
  httpGet: {path: /health, port: health}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /health, port: health}
  periodSeconds: 20
  timeoutSeconds: 15
  failureThreshold: 9
{{- end }}
