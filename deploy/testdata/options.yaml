files:
  ca.pem: |
    first
    second
image: {repository: registry.example.com/grantd, digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
imagePullSecrets: [{name: registry}]
workloadIdentity:
  azureClientId: 11111111-1111-4111-8111-111111111111
  awsRoleARN: arn:aws:iam::111122223333:role/grantd
serviceAccount: {annotations: {team: platform}}
persistence: {existingClaim: journal}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
env: [{name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}]
volumes: [{name: tenants, configMap: {name: tenants}}]
volumeMounts: [{name: tenants, mountPath: /tenants}]
podLabels: {team: platform}
podAnnotations: {team: platform}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: platform, operator: Exists}]
