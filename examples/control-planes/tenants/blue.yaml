apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: blue
spec:
  store: kv
  prefix: /clusters/blue/
  deletionPolicy: delete
  users:
    - name: apiserver
      access: readwrite
      auth: certificate
      rotation: {every: 30d, overlap: 7d, expireAfter: 90d}
