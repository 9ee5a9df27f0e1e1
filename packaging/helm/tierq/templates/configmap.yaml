{{- /* tierq takes a setting's name in any case, with or without dashes and its prefix. */}}
{{- $given := dict }}
{{- range $setting, $_ := .Values.settings }}
{{- $_ := set $given (regexReplaceAll "[-_ ]" (lower $setting) "" | trimPrefix "tierq") true }}
{{- end }}
{{- $secrets := list }}
{{- range list "root-token" "keys" "encryption-key" "redis-url" "cluster-secret" "cluster-etcd" "cluster-redis" }}
{{- if hasKey $given (replace "-" "" .) }}{{ $secrets = append $secrets . }}{{ end }}
{{- end }}
{{- with $secrets }}
{{- fail (printf "settings go in a ConfigMap: move these to your Secret, and name them in secretSettings: %s" (join " " .)) }}
{{- end }}
{{- range $setting, $_ := include "tierq.ownSettings" . | fromYaml }}
{{- if hasKey $given (replace "-" "" $setting) }}
{{- fail (printf "the chart sets %s from its own values: remove it from settings" $setting) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tierq.name" . }}
  labels: {{- include "tierq.labels" . | nindent 4 }}
data:
  tierq.yaml: {{ toYaml .Values.settings | quote }}
  {{- with .Values.definitions }}
  definitions.yaml: {{ toYaml . | quote }}
  {{- end }}
