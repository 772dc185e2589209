{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "gddist.metadata" (list . "tls") | nindent 2 }}
type: kubernetes.io/tls
{{- with lookup "v1" "Secret" .Release.Namespace (include "gddist.tlsSecret" .) }}
data: {{ toJson .data }}
{{- else }}
{{- /* The authority's key is thrown away, so it can never sign another certificate. */}}
{{- $days := int .Values.tls.validDays }}
{{- $name := include "gddist.name" . }}
{{- $authority := genCA (print $name "-ca") $days }}
{{- $certificate := genSignedCert $name nil (list $name) $days $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
