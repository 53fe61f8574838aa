{{/* These templates take a dict of the chart's context, "top", and a "role": nimbus, supervisor or topology. */}}

{{- define "gale.name" -}}
{{ .top.Release.Name }}-{{ .role }}
{{- end }}

{{- define "gale.domain" -}}
{{ include "gale.name" . }}.{{ .top.Release.Namespace }}.svc.{{ .top.Values.clusterDomain }}
{{- end }}

{{- define "gale.labels" -}}
app.kubernetes.io/name: gale
app.kubernetes.io/instance: {{ .top.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{- define "gale.tlsSecret" -}}
{{ (get .top.Values .role).tlsSecret | default (printf "%s-tls" (include "gale.name" .)) }}
{{- end }}

{{- define "gale.credentials" -}}
{{ .top.Values.credentialsSecret | default (printf "%s-credentials" .top.Release.Name) }}
{{- end }}

{{/* The role that serves the API. This takes the chart's context itself. */}}
{{- define "gale.apiRole" -}}
{{ eq .Values.mode "cluster" | ternary "nimbus" "topology" }}
{{- end }}

{{/* A StatefulSet with its headless Service. It also takes "args", "graceSeconds", and "secrets", which maps a
folder of /etc/gale to the source of a Secret volume. */}}
{{- define "gale.workload" -}}
{{- $values := .top.Values }}
{{- $own := get $values .role }}
{{- $name := include "gale.name" . }}
{{- $single := eq .role "topology" }}
{{- $servesAPI := ne .role "supervisor" }}
{{- $scheme := $servesAPI | ternary "HTTPS" "HTTP" }}
{{- $secrets := merge (dict "tls" (dict "secretName" (include "gale.tlsSecret" .))) .secrets }}
{{- if $own.consulTokenSecret }}
{{- $_ := set $secrets "consul-token" (dict "secretName" $own.consulTokenSecret) }}
{{- end }}
{{- if and $values.consul.caSecret (not $single) }}
{{- $items := list (dict "key" "ca.crt" "path" "ca.crt") }}
{{- $_ := set $secrets "consul-ca" (dict "secretName" $values.consul.caSecret "items" $items) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "gale.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # Daemons must find each other before they are ready, and while they drain.
  publishNotReadyAddresses: true
  selector: {{- include "gale.labels" . | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "gale.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $single | ternary 1 $own.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "gale.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gale.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ list $values.config $own.yaml | toJson | sha256sum | quote }}
        {{- with $own.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      terminationGracePeriodSeconds: {{ .graceSeconds }}
      automountServiceAccountToken: false
      # A Service whose name begins with gale or consul would set variables that look like settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- with $values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "serviceAccountName" }}
      {{- with get $own $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gale.labels" . | nindent 14 }}
      containers:
        - name: {{ .role }}
          image: {{ required "set image to what make image pushed" ($own.image | default $values.image) | quote }}
          args: {{- toYaml .args | nindent 12 }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: GALE_CONFIG, value: /etc/gale/config/gale.yaml}
            - {name: GALE_SECURITY_CA_FILE, value: /etc/gale/tls/ca.crt}
            - {name: GALE_SECURITY_CERT_FILE, value: /etc/gale/tls/tls.crt}
            - {name: GALE_SECURITY_KEY_FILE, value: /etc/gale/tls/tls.key}
            {{- if $servesAPI }}
            - name: GALE_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "gale.credentials" . | quote }}, key: admin-token}}
            {{- end }}
            {{- if and (or $values.consul.tls $values.consul.caSecret) (not $single) }}
            - {name: GALE_SECURITY_CONSUL_TLS, value: "true"}
            {{- end }}
            {{- if hasKey $secrets "consul-ca" }}
            - {name: GALE_SECURITY_CONSUL_CA_FILE, value: /etc/gale/consul-ca/ca.crt}
            {{- end }}
            {{- if hasKey $secrets "consul-token" }}
            - {name: GALE_SECURITY_CONSUL_TOKEN_FILE, value: /etc/gale/consul-token/token}
            {{- end }}
            {{- with $own.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- $envFrom := $own.envFrom | default list }}
          {{- if and $single $values.topologySecret }}
          {{- $envFrom = append $envFrom (dict "secretRef" (dict "name" $values.topologySecret)) }}
          {{- end }}
          envFrom: {{ toJson $envFrom }}
          ports:
            - {name: http, containerPort: {{ $servesAPI | ternary 6627 6628 }}}
          # A topology may take long to load its state.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: {{ $single | ternary 1800 150 }}
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/gale}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/gale/config, readOnly: true}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /etc/gale/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- with $own.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- if $single }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- if and $single $own.storage }}
        - name: tmp
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: {{ $own.storage | quote }}}}
                {{- with $own.storageClass }}
                storageClassName: {{ quote . }}
                {{- end }}
        {{- else }}
        - {name: tmp, emptyDir: {}}
        {{- end }}
        - {name: config, configMap: {name: {{ .top.Release.Name }}-config}}
        {{- range $folder, $source := $secrets }}
        - {name: {{ $folder }}, secret: {{ merge (dict "defaultMode" 0440) $source | toJson }}}
        {{- end }}
        {{- with $own.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  {{- if not $single }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $own.storage | quote }}}}
        {{- with $own.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "gale.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gale.labels" . | nindent 6 }}
  {{- end }}
{{- end }}
