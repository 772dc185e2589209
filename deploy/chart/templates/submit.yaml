{{- if or .Values.submit.runId .Values.submit.job -}}
{{- $role := list . "client" -}}
{{- $runId := required "Set submit.runId, which names the run and its Job." .Values.submit.runId -}}
{{- $job := required "Give the job file: --set-file submit.job=job.yaml" .Values.submit.job -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "gddist.metadata" (list . $runId) | nindent 2 }}
spec:
  backoffLimit: 6
  ttlSecondsAfterFinished: 86400
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      # A retry can't mend an invalid job, and would resume a cancelled one.
      - action: FailJob
        onExitCodes: {operator: In, values: [2, 130]}
  template:
    metadata:
      labels:
        {{- include "gddist.podLabels" $role | nindent 8 }}
      # The job file travels in the pod itself, so there is no ConfigMap to clean up.
      annotations: {{ merge (dict "gddist/job" $job) .Values.client.podAnnotations | toJson }}
    spec:
      restartPolicy: Never
      {{- include "gddist.pod" $role | nindent 6 }}
        - name: job
          downwardAPI:
            items:
              - path: job.yaml
                fieldRef:
                  fieldPath: metadata.annotations['gddist/job']
      containers:
        - name: submit
          # Detached, so the run outlives this pod. With --run-id, a retry finds the same run.
          args:
            - sh
            - -c
            - gddist submit /etc/gddist/job/job.yaml --detach --run-id "$1" --set "$2" --set "$3" >&2 && exec gddist wait "$1" --json
            - submit
            - {{ toJson $runId }}
            - cluster.address={{ include "gddist.address" . }}
            - {{ print "output=" (include "gddist.store" . | toJson) | replace "$" "$$" | toJson }}
          resources: {{ toJson .Values.client.resources }}
          env:
            {{- include "gddist.env" $role | trim | nindent 12 }}
          {{- include "gddist.container" $role | nindent 10 }}
            - name: job
              mountPath: /etc/gddist/job
              readOnly: true
{{- end }}
