# One shard of the repository in values.yaml: the tenants labelled region=us, on that region's server.
# helm install us deploy/helm/grantd -n grantd -f deploy/helm/examples/values.yaml -f deploy/helm/examples/shard-us.yaml
config:
  name: prod-us
  selector: region=us
  stores:
    pg:
      url: postgres://grantd@pg.us.example.com:5432/postgres
      passwordFile: /secrets/grantd-admin/pg-us
  credentials:
    kubernetes:
      namespaces: [apps-us]
