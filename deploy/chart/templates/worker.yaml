{{- $role := list . "worker" -}}
{{- $worker := .Values.worker -}}
{{- $resources := deepCopy $worker.resources -}}
{{- if not $worker.scratch.storageClass -}}
{{- $resources = merge $resources (dict "requests" (dict "ephemeral-storage" $worker.scratch.size)) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gddist.metadata" $role | nindent 2 }}
spec:
  {{- if not $worker.autoscaling.enabled }}
  replicas: {{ int $worker.replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxUnavailable: 25%
      maxSurge: 0 # workers are large, and a full cluster has no room for one more
  selector:
    matchLabels:
      {{- include "gddist.podLabels" $role | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gddist.podLabels" $role | nindent 8 }}
      annotations: {{ toJson $worker.podAnnotations }}
    spec:
      {{- include "gddist.pod" $role | nindent 6 }}
        - name: scratch
          {{- if $worker.scratch.storageClass }}
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                storageClassName: {{ toJson $worker.scratch.storageClass }}
                resources:
                  requests:
                    storage: {{ toJson $worker.scratch.size }}
          {{- else }}
          emptyDir: {}
          {{- end }}
      initContainers:
        # Compiled code suits one CPU model, and this node's may not be the one that built the image.
        - name: compile
          args: [python, -m, gddist.warmup]
          resources: {{ toJson $resources }}
          {{- include "gddist.image" . | nindent 10 }}
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      containers:
        - name: worker
          args:
            - dask
            - worker
            - --host=$(POD_IP)
            - --nthreads=$(POD_CPUS)
            - --memory-limit=$(POD_MEMORY)
            - --local-directory=/scratch
            - --no-nanny # Kubernetes restarts it
            - --no-dashboard
            - --dashboard-address=:8787
          ports:
            - {name: health, containerPort: 8787}
          resources: {{ toJson $resources }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: POD_CPUS
              valueFrom:
                resourceFieldRef: {resource: {{ if $resources.limits.cpu }}limits{{ else }}requests{{ end }}.cpu}
            - name: POD_MEMORY
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
            {{- include "gddist.env" $role | trim | nindent 12 }}
          {{- include "gddist.probes" . | nindent 10 }}
          {{- include "gddist.container" $role | nindent 10 }}
            - name: scratch
              mountPath: /scratch
