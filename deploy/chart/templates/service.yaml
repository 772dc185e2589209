{{- $role := list . "scheduler" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "gddist.metadata" $role | nindent 2 }}
spec:
  selector:
    {{- include "gddist.podLabels" $role | nindent 4 }}
  ports:
    - {name: tcp-dask, port: 8786, targetPort: dask}
