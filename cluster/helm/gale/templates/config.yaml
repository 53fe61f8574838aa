apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
data:
  gale.yaml: {{ toYaml .Values.config | quote }}
  {{- with .Values.topology.yaml }}
  topology.yaml: {{ quote . }}
  {{- end }}
