apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: acme
spec:
  store: pg
  profile: product
