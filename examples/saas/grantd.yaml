name: saas
source:
  dir: tenants
  interval: 2s
stores:
  pg:
    url: postgres://grantd@127.0.0.1:15432/postgres
    passwordFile: run/admin.password
  my:
    url: mysql://grantd@127.0.0.1:13306
    passwordFile: run/admin.password
credentials:
  dir: run/credentials
stateDir: run/state
