# Read by "make dist", from the folder that holds one architecture's files.
name: grantd
arch: ${ARCH}
version: ${VERSION}
section: admin
priority: optional
maintainer: The grantd authors <grantd@example.com>
license: Apache-2.0
description: |
  Least-privilege database tenants from Git
  grantd keeps the databases, logins and grants on PostgreSQL, MySQL, MariaDB
  and etcd as a Git repository declares them, and delivers and rotates their
  credentials.
recommends: [ca-certificates]
umask: 0o022
contents:
  - {src: grantd, dst: /usr/bin/grantd}
  - {src: grantd.service, dst: /usr/lib/systemd/system/grantd.service}
  - {src: grantd.yaml, dst: /etc/grantd/grantd.yaml, type: config|noreplace}
  - {dst: /etc/grantd/tenants, type: dir}
  - {src: completions/grantd.bash, dst: /usr/share/bash-completion/completions/grantd}
  - {src: completions/grantd.fish, dst: /usr/share/fish/vendor_completions.d/grantd.fish}
  - {src: completions/grantd.zsh, dst: /usr/share/zsh/vendor-completions/_grantd, packager: deb}
  - {src: completions/grantd.zsh, dst: /usr/share/zsh/site-functions/_grantd, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/grantd/copyright}
  - {src: THIRD-PARTY-NOTICES, dst: /usr/share/doc/grantd/THIRD-PARTY-NOTICES}
  - {src: README.md, dst: /usr/share/doc/grantd/README.md}
  - {src: docs, dst: /usr/share/doc/grantd/docs, type: tree}
  - {src: monitoring, dst: /usr/share/grantd/monitoring, type: tree}
scripts:
  postinstall: ../../deploy/package/postinstall.sh
  preremove: ../../deploy/package/preremove.sh
overrides:
  deb: {depends: [passwd]}
  rpm: {depends: [shadow-utils]}
