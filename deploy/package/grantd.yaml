# grantd's config. After an edit: sudo grantd doctor && sudo systemctl reload-or-restart grantd
# Every key is described in /usr/share/doc/grantd/docs.

name: prod # written into each tenant's record as its owner; keep it once tenants exist

source:
  dir: /etc/grantd/tenants
  # git: {url: "https://git.example.com/platform/tenants.git", branch: main}

stores:
  pg:
    url: postgres://grantd@localhost:5432/postgres
    passwordFile: ${CREDENTIALS_DIRECTORY}/grantd.postgres # put it in /etc/credstore/grantd.postgres

# http:
#   listen: "127.0.0.1:9464"
#   statusPage: "127.0.0.1:9465"
