apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: initech
spec:
  store: my
  profile: product
