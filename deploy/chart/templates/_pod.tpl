{{/* What every pod's spec has. Takes (list ROOT ROLE), and ends inside `volumes`, for the caller to add to. */}}
{{- define "gddist.pod" -}}
{{- $root := first . -}}
{{- $role := last . -}}
{{- $values := $root.Values -}}
{{- /* Under an fsGroup, the kubelet changes the group and mode of every file on every volume of the pod. */ -}}
{{- $mountsClaim := and $values.volume.existingClaim (ne $role "scheduler") -}}
{{- $claimsScratch := and (eq $role "worker") $values.worker.scratch.storageClass -}}
{{- if and $mountsClaim $claimsScratch $values.group (not (kindIs "bool" $values.volume.changeOwnership)) -}}
{{- fail "With both volume.existingClaim and worker.scratch.storageClass, set volume.changeOwnership: false if that class's volumes are writable by any user, or true to give the pods' group every file on both volumes." -}}
{{- end -}}
{{- $setsFsGroup := ternary $values.volume.changeOwnership $claimsScratch (not (not $mountsClaim)) -}}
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
  {{- if $setsFsGroup }}
  fsGroup: {{ int . }}
  {{- end }}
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
      defaultMode: 292 # 0444: root owns the files, and only this pod sees them
  {{- end }}
  {{- if $mountsClaim }}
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
