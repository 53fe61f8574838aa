{{- if eq .Values.mode "cluster" }}
{{- $pod := dict "top" . "role" "nimbus" "graceSeconds" 30 }}
{{- $credentials := include "gale.credentials" $pod }}
{{- $_ := set $pod "args" (list "nimbus"
  "--consul" (required "set consul.address to the HOST:PORT of a Consul agent" .Values.consul.address)
  "--data" "/var/lib/gale/nimbus"
  "--listen" "0.0.0.0:6627"
  "--advertise" (printf "$(POD_NAME).%s" (include "gale.domain" $pod))
  "--key-file" "/etc/gale/key/cluster-key"
  "--join-tokens" "/etc/gale/join") }}
{{- $_ := set $pod "secrets" (dict
  "key" (dict "secretName" $credentials "items" (list (dict "key" "cluster-key" "path" "cluster-key")))
  "join" (dict "secretName" $credentials "items" (list (dict "key" "join-token" "path" .Values.supervisor.pool)))) }}
{{ include "gale.workload" $pod }}
{{- end }}
