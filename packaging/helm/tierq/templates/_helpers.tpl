{{/* A StatefulSet's name must leave room for a hash in a label of 63 characters. */}}
{{- define "tierq.name" -}}
{{- $name := ternary .Release.Name (printf "%s-tierq" .Release.Name) (contains "tierq" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "tierq.selector" -}}
app.kubernetes.io/name: tierq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tierq.labels" -}}
{{ include "tierq.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "tierq.scheme" -}}
{{ if .Values.tlsSecretName }}https{{ else }}http{{ end }}
{{- end }}

{{/* The settings that follow from the chart's own values, as a YAML map. */}}
{{- define "tierq.ownSettings" -}}
{{- $name := include "tierq.name" . -}}
config: /etc/tierq/config/tierq.yaml
data-dir: /data/tierq
listen: 0.0.0.0:9324
memory: {{ .Values.memory }}B
{{- range .Values.secretSettings }}
{{ . }}-file: /etc/tierq/secrets/{{ . }}
{{- end }}
{{- with .Values.coldURL }}
cold-url: {{ quote . }}
{{- end }}
{{- if .Values.definitions }}
definitions: /etc/tierq/config/definitions.yaml
{{- end }}
{{- if .Values.tlsSecretName }}
tls-cert: /etc/tierq/tls/tls.crt
tls-key: /etc/tierq/tls/tls.key
{{- end }}
{{- if gt (int .Values.replicas) 1 }}
{{- if lt (int .Values.replicas) (int .Values.peers) }}
{{- fail (printf "replicas must be 1, or at least peers (%d)" (int .Values.peers)) }}
{{- end }}
{{- if not .Values.coldURL }}
{{- fail "a cluster needs a bucket: set coldURL" }}
{{- end }}
{{- $url := printf "%s://%%s.%s-nodes.%s.svc:9324" (include "tierq.scheme" .) $name .Release.Namespace }}
{{- $peers := list }}
{{- range until (int .Values.peers) }}
{{- $peers = append $peers (printf $url (printf "%s-%d" $name .)) }}
{{- end }}
cluster-peers: {{ join "," $peers }}
cluster-url: {{ printf $url "$(POD_NAME)" }}
cluster-node: $(POD_NAME)
{{- end }}
{{- end }}
