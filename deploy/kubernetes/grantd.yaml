# Made by "make manifests" from the chart and helm/examples/values.yaml. Before applying a copy,
# edit the ConfigMap and the image, and give each namespace in the config its Role and RoleBinding.
---
# Source: grantd/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: grantd
  namespace: "grantd"
  labels:
    app.kubernetes.io/name: grantd
    app.kubernetes.io/instance: "grantd"
automountServiceAccountToken: true
---
# Source: grantd/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: grantd
  namespace: "grantd"
  labels:
    app.kubernetes.io/name: grantd
    app.kubernetes.io/instance: "grantd"
data:
  grantd.yaml: |
    credentials:
      kubernetes:
        namespaces:
        - apps
    http:
      listen: :9464
      statusPage: 127.0.0.1:9465
    name: prod
    source:
      git:
        branch: main
        url: https://git.example.com/platform/tenants.git
    stateDir: /var/lib/grantd
    stores:
      pg:
        passwordFile: /secrets/grantd-admin/pg
        url: postgres://grantd@pg.example.com:5432/postgres
---
# Source: grantd/templates/journal.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: grantd
  namespace: "grantd"
  labels:
    app.kubernetes.io/name: grantd
    app.kubernetes.io/instance: "grantd"
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 2Gi
---
# Source: grantd/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "grantd:grantd"
  namespace: "apps"
  labels:
    app.kubernetes.io/name: grantd
    app.kubernetes.io/instance: "grantd"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, create, patch, delete]
---
# Source: grantd/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "grantd:grantd"
  namespace: "apps"
  labels:
    app.kubernetes.io/name: grantd
    app.kubernetes.io/instance: "grantd"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "grantd:grantd"
subjects:
  - kind: ServiceAccount
    name: grantd
    namespace: "grantd"
---
# Source: grantd/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: grantd
  namespace: "grantd"
  labels:
    app.kubernetes.io/name: grantd
    app.kubernetes.io/instance: "grantd"
spec:
  # Metrics matter most while grantd is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: grantd
    app.kubernetes.io/instance: "grantd"
  ports:
    - name: http
      port: 9464
      targetPort: http
---
# Source: grantd/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grantd
  namespace: "grantd"
  labels:
    app.kubernetes.io/name: grantd
    app.kubernetes.io/instance: "grantd"
spec:
  # One process holds each store's lock. To grow, install a release for each shard.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: grantd
      app.kubernetes.io/instance: "grantd"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: grantd
        app.kubernetes.io/instance: "grantd"
      annotations:
        checksum/config: "8f8faa4ca23d8fab1d8b7507f736f9141e216fd9ec2f43a698ea8b404f39699a"
    spec:
      serviceAccountName: grantd
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: grantd
          image: "grantd:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [run]
          ports:
            - name: http
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/grantd, readOnly: true}
            - {name: state, mountPath: "/var/lib/grantd"}
            - {name: tmp, mountPath: /tmp}
            - {name: secret-0, mountPath: /secrets/grantd-admin, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: grantd
        - name: state
          persistentVolumeClaim:
            claimName: "grantd"
        - name: tmp
          emptyDir: {}
        - name: secret-0
          secret:
            secretName: "grantd-admin"
            defaultMode: 288 # 0440
