{{/* Dask's TLS settings, as a YAML map. Takes (list FOLDER ROLES). */}}
{{- define "gddist.tlsVariables" -}}
{{- $folder := first . -}}
DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
DASK_DISTRIBUTED__COMM__TLS__CA_FILE: {{ $folder }}/ca.crt
{{- range last . }}
DASK_DISTRIBUTED__COMM__TLS__{{ . }}__CERT: {{ $folder }}/tls.crt
DASK_DISTRIBUTED__COMM__TLS__{{ . }}__KEY: {{ $folder }}/tls.key
{{- end }}
{{- end }}

{{/* Where the runs are, as a YAML map. */}}
{{- define "gddist.storeVariables" -}}
GDDIST_STORE: {{ include "gddist.store" . | toJson }}
{{- with .Values.s3.endpoint }}
AWS_ENDPOINT_URL: {{ toJson . }}
{{- end }}
{{- with .Values.s3.region }}
AWS_DEFAULT_REGION: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "gddist.schedulerVariables" -}}
GDDIST_MAX_JOBS: "{{ int .Values.jobs.maxRunning }}"
DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES: "{{ int .Values.scheduler.allowedFailures }}"
# A frozen worker keeps its driver until this passes.
DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL: {{ int .Values.jobs.timeoutSeconds }}s
# TLS does not cover the HTTP routes, which serve logs and exceptions.
DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES: "['distributed.http.health']"
{{- end }}

{{- define "gddist.clientVariables" -}}
{{ include "gddist.storeVariables" . }}
DASK_SCHEDULER_ADDRESS: {{ include "gddist.address" . }}
{{- end }}

{{- define "gddist.workerVariables" -}}
{{ include "gddist.clientVariables" . }}
DASK_DISTRIBUTED__WORKER__HTTP__ROUTES: "['distributed.http.health']"
# gddist keeps to its memory by streaming. Dask has nothing to spill, and pausing would only stall.
DASK_DISTRIBUTED__WORKER__MEMORY__TARGET: "False"
DASK_DISTRIBUTED__WORKER__MEMORY__SPILL: "False"
DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE: "False"
# Freed buffers are reused, not faulted in again.
MALLOC_TRIM_THRESHOLD_: "{{ mul 64 1024 1024 }}"
# gddist runs its own threads. These libraries would add one for each of the node's cores.
OMP_NUM_THREADS: "1"
OPENBLAS_NUM_THREADS: "1"
{{- end }}

{{- define "gddist.sharedVariables" -}}
GDDIST_TIMEOUT: "{{ int .Values.jobs.timeoutSeconds }}"
GDDIST_CHECKPOINT_SECONDS: "{{ int .Values.jobs.checkpointSeconds }}"
DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED: "False"
DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED: "False"
{{- if .Values.tls.enabled }}
{{ include "gddist.tlsVariables" (list "/etc/gddist/tls" (list "SCHEDULER" "WORKER" "CLIENT")) }}
{{- end }}
{{- end }}

{{/* The items of a container's env. Takes (list ROOT ROLE). */}}
{{- define "gddist.env" -}}
{{- $root := first . -}}
{{- $shared := include "gddist.sharedVariables" $root | fromYaml -}}
{{- $own := include (printf "gddist.%sVariables" (last .)) $root | fromYaml -}}
{{- range $name, $text := mergeOverwrite $shared $own $root.Values.env }}
- name: {{ toJson $name }}
  {{- /* Kubernetes would expand $(NAME). */}}
  value: {{ $text | replace "$" "$$" | toJson }}
{{- end }}
{{- end }}
