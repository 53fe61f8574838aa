{{- $api := dict "top" . "role" (include "gale.apiRole" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
  labels: {{- include "gale.labels" $api | nindent 4 }}
spec:
  selector: {{- include "gale.labels" $api | nindent 4 }}
  ports:
    - {name: https, port: 6627, targetPort: http}
{{- if .Values.metrics.enabled }}
---
# The Service is the one target, because every nimbus serves the same figures.
apiVersion: monitoring.coreos.com/v1alpha1
kind: ScrapeConfig
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ toJson .Values.metrics.labels }}
spec:
  scheme: HTTPS
  metricsPath: /metrics
  staticConfigs:
    - targets: [{{ printf "%s-api.%s.svc:6627" .Release.Name .Release.Namespace | quote }}]
  tlsConfig:
    ca: {secret: {name: {{ include "gale.tlsSecret" $api | quote }}, key: ca.crt}}
  authorization:
    {{- if eq .Values.mode "cluster" }}
    credentials:
      name: {{ required "set metrics.tokenSecret to a Secret with a viewer's token" .Values.metrics.tokenSecret | quote }}
      key: token
    {{- else }}
    credentials: {name: {{ include "gale.credentials" $api | quote }}, key: admin-token}
    {{- end }}
{{- end }}
