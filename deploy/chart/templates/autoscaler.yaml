{{- with .Values.worker.autoscaling }}
{{- if .enabled -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "gddist.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "gddist.name" $ }}-worker
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int .cpuPercent }}}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 900 # a removed worker's rows must be read again
{{- end }}
{{- end }}
