{{- if eq .Values.mode "cluster" }}
{{- $own := .Values.supervisor }}
{{- $pod := dict "top" . "role" "supervisor" "graceSeconds" (add $own.drainSeconds 15) }}
{{- $args := list "supervisor"
  "--consul" .Values.consul.address
  "--data" "/var/lib/gale/supervisor"
  "--name" "$(POD_NAME)"
  "--pool" $own.pool
  "--slots" (toString (int $own.slots))
  "--bind" "0.0.0.0"
  "--advertise" (printf "$(POD_NAME).%s" (include "gale.domain" $pod))
  "--ports" (printf "6700-%d" (add 6699 (mul 4 $own.slots)))
  "--health" "0.0.0.0:6628"
  "--drain" (printf "%ds" (int $own.drainSeconds))
  "--join-token-file" "/etc/gale/join/token" }}
{{- /* A supervisor gets neither the cluster's key nor the admin token. */}}
{{- $items := list (dict "key" "join-token" "path" "token") }}
{{- $secrets := dict "join" (dict "secretName" (include "gale.credentials" $pod) "items" $items) }}
{{- with .Values.topologySecret }}
{{- $args = concat $args (list "--secrets" "/etc/gale/secrets") }}
{{- $_ := set $secrets "secrets" (dict "secretName" .) }}
{{- end }}
{{ include "gale.workload" (set (set $pod "args" $args) "secrets" $secrets) }}
{{- end }}
