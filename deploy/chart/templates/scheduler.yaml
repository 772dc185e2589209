{{- $role := list . "scheduler" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gddist.metadata" $role | nindent 2 }}
spec:
  replicas: 1
  strategy:
    type: Recreate # two schedulers at once would split the workers
  selector:
    matchLabels:
      {{- include "gddist.podLabels" $role | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gddist.podLabels" $role | nindent 8 }}
      annotations: {{ toJson .Values.scheduler.podAnnotations }}
    spec:
      {{- include "gddist.pod" $role | nindent 6 }}
      containers:
        - name: scheduler
          # With no --host it listens on loopback too, which is where a port-forward arrives.
          args:
            - dask
            - scheduler
            - --protocol={{ include "gddist.protocol" . }}
            - --port=8786
            - --no-dashboard
            - --dashboard-address=:8787
          ports:
            - {name: dask, containerPort: 8786}
            - {name: health, containerPort: 8787}
          resources: {{ toJson .Values.scheduler.resources }}
          env:
            {{- include "gddist.env" $role | trim | nindent 12 }}
          {{- include "gddist.probes" . | nindent 10 }}
          {{- include "gddist.container" $role | nindent 10 }}
