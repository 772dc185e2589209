{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "gddist.metadata" (list . "ingress") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gddist.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # On any port: a worker picks a new one at each start, so that it is never mistaken for the one before.
    - from:
        - podSelector:
            matchLabels:
              {{- include "gddist.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports:
        - port: 8786
    {{- end }}
{{- end }}
