apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: initech-copy
spec:
  store: my
  profile: product
