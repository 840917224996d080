# grantd's own config. It needs name, source, stores and credentials.kubernetes.namespaces. The
# chart grants access to Secrets in those namespaces and nowhere else.
config:
  stateDir: /var/lib/grantd
  http:
    listen: ":9464"
    statusPage: "127.0.0.1:9465" # for kubectl port-forward

# Files to put beside the config, by name: policies, CA certificates, public keys, known_hosts.
files: {}

# Existing Secrets of the release's namespace. Each key appears as /secrets/SECRET/KEY.
secrets: []

# Built from deploy/Dockerfile and pushed to a registry of yours.
image:
  repository: grantd
  tag: "" # default: the chart's appVersion
  digest: "" # wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

workloadIdentity:
  azureClientId: "" # for stores with auth: entra
  awsRoleARN: "" # for stores with auth: aws-iam

serviceAccount:
  annotations: {}

# The journal's volume. Without it, each new pod rebuilds the journal from the stores' ledgers,
# loses the history, and starts every removal's grace again.
persistence:
  enabled: true
  size: 2Gi
  storageClass: ""
  existingClaim: ""

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

env: []
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
