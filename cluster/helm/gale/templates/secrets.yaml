{{- $roles := eq .Values.mode "cluster" | ternary (list "nimbus" "supervisor") (list "topology") }}
{{- if and (eq .Values.mode "cluster") (ne (empty .Values.nimbus.tlsSecret) (empty .Values.supervisor.tlsSecret)) }}
{{- fail "set both nimbus.tlsSecret and supervisor.tlsSecret, or neither, since they must share a CA" }}
{{- end }}

{{- if not .Values.credentialsSecret }}
{{- $name := include "gale.credentials" (dict "top" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  # The metadata in Consul cannot be read without the key, so it outlasts helm uninstall.
  annotations: {helm.sh/resource-policy: keep}
# helm template cannot look up the old values. Applying its new ones must fail, or the key would be lost.
immutable: true
data:
  {{- $old := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
  {{- range $key := list "admin-token" "cluster-key" "join-token" }}
  {{ $key }}: {{ get $old $key | default (randAlphaNum 52 | b64enc) | quote }}
  {{- end }}
{{- end }}

{{- if not (get .Values (first $roles)).tlsSecret }}
{{- /* The CA's key is not kept, so if one certificate is missing, all are made again. */}}
{{- $kept := dict }}
{{- range $role := $roles }}
{{- with lookup "v1" "Secret" $.Release.Namespace (include "gale.tlsSecret" (dict "top" $ "role" $role)) }}
{{- $_ := set $kept $role .data }}
{{- end }}
{{- end }}
{{- $complete := eq (len $kept) (len $roles) }}
{{- $ca := dict }}
{{- if not $complete }}
{{- $ca = genCA (printf "%s CA" .Release.Name) 3650 }}
{{- end }}
{{- range $role := $roles }}
{{- $pod := dict "top" $ "role" $role }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "gale.tlsSecret" $pod }}
type: kubernetes.io/tls
{{- if $complete }}
data: {{ get $kept $role | toJson }}
{{- else }}
{{- /* Workers have the supervisors' certificate, so it must not be valid for a nimbus. */}}
{{- $names := list (printf "*.%s" (include "gale.domain" $pod)) }}
{{- $addresses := list }}
{{- if ne $role "supervisor" }}
{{- $api := printf "%s-api" $.Release.Name }}
{{- $service := printf "%s.%s.svc" $api $.Release.Namespace }}
{{- $names = concat $names (list "localhost" $api $service (printf "%s.%s" $service $.Values.clusterDomain)) }}
{{- $addresses = list "127.0.0.1" }}
{{- end }}
{{- $certificate := genSignedCert (include "gale.name" $pod) $addresses $names 3650 $ca }}
data:
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
{{- end }}
