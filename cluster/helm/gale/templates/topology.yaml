{{- if eq .Values.mode "topology" }}
{{- $own := .Values.topology }}
{{- if eq (empty $own.yaml) (empty $own.path) }}
{{- fail "set either topology.yaml or topology.path" }}
{{- end }}
{{- if not (regexMatch "^s3://[^/]+/[^/]" $own.stateURL) }}
{{- fail "set topology.stateURL to s3://BUCKET/PREFIX, since the pod's own files do not outlast it" }}
{{- end }}
{{- $args := list "run" ($own.path | default "/etc/gale/config/topology.yaml")
  "--state" $own.stateURL
  "--ui" "0.0.0.0:6627" }}
{{- $args = concat $args (toStrings $own.args) }}
{{ include "gale.workload" (dict "top" . "role" "topology" "args" $args "secrets" dict "graceSeconds" $own.drainSeconds) }}
{{- end }}
