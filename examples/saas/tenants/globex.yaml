apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: globex
spec:
  store: pg
  database: pool
  schema: globex
  profile: product
