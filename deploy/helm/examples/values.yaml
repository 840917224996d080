# kubectl -n grantd create secret generic grantd-admin --from-file=pg=./pg-password
# helm install grantd deploy/helm/grantd -n grantd -f deploy/helm/examples/values.yaml
secrets: [grantd-admin]
config:
  name: prod
  source:
    git: {url: "https://git.example.com/platform/tenants.git", branch: main}
  stores:
    pg:
      url: postgres://grantd@pg.example.com:5432/postgres
      passwordFile: /secrets/grantd-admin/pg
  credentials:
    kubernetes:
      namespaces: [apps]
