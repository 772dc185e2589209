{{- if not .Values.serviceAccount.existingName -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gddist.metadata" (list . "storage") | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
{{- end }}
