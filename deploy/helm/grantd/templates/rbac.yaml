apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "grantd.metadata" . | nindent 2 }}
  {{- $annotations := deepCopy .Values.serviceAccount.annotations }}
  {{- with .Values.workloadIdentity.azureClientId }}
  {{- $_ := set $annotations "azure.workload.identity/client-id" . }}
  {{- end }}
  {{- with .Values.workloadIdentity.awsRoleARN }}
  {{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- $namespaces := dig "credentials" "kubernetes" "namespaces" list .Values.config }}
automountServiceAccountToken: {{ not (empty $namespaces) }}
{{- /* Releases of one name in two namespaces may deliver into the same third. */}}
{{- $role := printf "%s:%s" .Release.Namespace (include "grantd.name" .) }}
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role | quote }}
  namespace: {{ . | quote }}
  labels:
    {{- include "grantd.selector" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role | quote }}
  namespace: {{ . | quote }}
  labels:
    {{- include "grantd.selector" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $role | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "grantd.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
