{{- define "grantd.name" -}}
{{- if hasPrefix "grantd" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
grantd-{{ .Release.Name }}
{{- end -}}
{{- end }}

{{- define "grantd.selector" -}}
app.kubernetes.io/name: grantd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "grantd.metadata" -}}
name: {{ include "grantd.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "grantd.selector" . | nindent 2 }}
{{- end }}

{{- define "grantd.port" -}}
{{- $listen := dig "http" "listen" "" .Values.config -}}
{{- if not (regexMatch `^(0\.0\.0\.0|\[::\])?:[0-9]+$` $listen) -}}
{{- fail "config.http.listen must be an address that the probes can reach, such as :9464" -}}
{{- end -}}
{{ splitList ":" $listen | last }}
{{- end }}

{{- define "grantd.files" -}}
{{- range list "name" "source" "stores" "credentials" }}
{{- $_ := index $.Values.config . | required (printf "config.%s is required" .) }}
{{- end -}}
grantd.yaml: |
  {{- toYaml .Values.config | nindent 2 }}
{{- with .Values.files }}
{{ toYaml . }}
{{- end }}
{{- end }}
