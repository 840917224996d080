# Rules to copy from. Name the file in the daemon's config, as policies: [policies.yaml], and change
# "prod" to your production store's name. They key on the store, since whoever can merge can relabel a tenant.
rules:
  - name: production-rotates-monthly
    each: user
    when: store.name == 'prod' && user.auth in ['password', 'certificate']
    require: user.rotation.every <= duration('744h')
    message: "users on the production store rotate at least monthly; add rotation: {every: 30d}"

  - name: production-data-is-retained
    when: store.name == 'prod'
    require: tenant.deletionPolicy == 'retain'
    message: production data is never deleted by a commit; remove deletionPolicy

  - name: only-the-migrator-owns
    each: user
    when: user.access == 'owner' && store.kind != 'etcd'
    require: user.name == 'migrator'
    message: only the user named migrator may change the schema; give the others readwrite

  - name: connections-are-capped
    each: user
    when: store.name == 'prod' && store.kind != 'etcd'
    require: user.connectionLimit > 0 && user.connectionLimit <= 100
    message: one login must not use up a shared server; set a connectionLimit of at most 100

  - name: every-tenant-has-a-team
    require: tenant.labels[?'team'].orValue('') != ''
    message: "someone must answer for each tenant; add labels: {team: ...}"
