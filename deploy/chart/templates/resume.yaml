{{- if .Values.resume.enabled -}}
{{- $role := list . "client" -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "gddist.metadata" (list . "resume") | nindent 2 }}
spec:
  schedule: {{ toJson .Values.resume.schedule }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 0 # the next turn is the retry
      activeDeadlineSeconds: 600 # one that hangs would hold up all later turns
      template:
        metadata:
          labels:
            {{- include "gddist.podLabels" $role | nindent 12 }}
          annotations: {{ toJson .Values.client.podAnnotations }}
        spec:
          restartPolicy: Never
          {{- include "gddist.pod" $role | nindent 10 }}
          containers:
            - name: resume
              # A run records the address that it was submitted to, which may be a laptop's port-forward.
              args: [gddist, resume, --lost, --set, "cluster.address={{ include "gddist.address" . }}"]
              resources: {{ toJson .Values.client.resources }}
              env:
                {{- include "gddist.env" $role | trim | nindent 16 }}
              {{- include "gddist.container" $role | nindent 14 }}
{{- end }}
