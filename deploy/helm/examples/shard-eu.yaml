# One shard of the repository in values.yaml: the tenants labelled region=eu, on that region's server.
# helm install eu deploy/helm/grantd -n grantd -f deploy/helm/examples/values.yaml -f deploy/helm/examples/shard-eu.yaml
config:
  name: prod-eu
  selector: region=eu
  stores:
    pg:
      url: postgres://grantd@pg.eu.example.com:5432/postgres
      passwordFile: /secrets/grantd-admin/pg-eu
  credentials:
    kubernetes:
      namespaces: [apps-eu]
