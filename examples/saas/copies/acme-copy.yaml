apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: acme-copy
spec:
  store: pg
  profile: product
