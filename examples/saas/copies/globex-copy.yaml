apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: globex-copy
spec:
  store: pg
  # A dump names its schema, so the copy has the same one in another database.
  database: staging
  schema: globex
  profile: product
