apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "grantd.metadata" . | nindent 2 }}
data:
  {{- include "grantd.files" . | nindent 2 }}
