apiVersion: v1
kind: Service
metadata:
  {{- include "grantd.metadata" . | nindent 2 }}
spec:
  # Metrics matter most while grantd is not ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "grantd.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ include "grantd.port" . }}
      targetPort: http
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "grantd.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # The alert rules look for job="grantd", whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "grantd.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
