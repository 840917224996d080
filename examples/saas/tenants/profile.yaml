apiVersion: grantd.dev/v1
kind: Profile
metadata:
  name: product
spec:
  users:
    - {name: migrator, access: owner}
    - {name: app, access: readwrite, rotation: {every: 24h, overlap: 10m}}
    - {name: backup, access: readonly}
