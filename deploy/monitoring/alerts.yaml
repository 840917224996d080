# Prometheus rules. The first expects the scrape job to be called grantd.
groups:
  - name: grantd
    rules:
      - alert: GrantdDown
        # The last part is for one shard of several, whose pod is gone and so has no "up" at all.
        expr: >-
          up{job="grantd"} == 0 or absent(up{job="grantd"})
          or on () (group by (name) (last_over_time(grantd_build_info[1d])) unless on (name) grantd_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: grantd cannot be scraped
          description: Tenants keep working, but nothing is applied, revoked or renewed. Read its log.

      - alert: GrantdLoopStuck
        expr: grantd_loop_healthy == 0 or grantd_journal_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: grantd's loop is stuck, or its journal cannot be read
          description: /healthz and the log say which. A restart loses nothing.

      - alert: GrantdSourceStale
        expr: time() - grantd_source_last_success_timestamp_seconds > 3 * grantd_source_interval_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The source has not been fetched lately
          description: The last good revision stays in force. grantd status shows the error, if there is one.

      - alert: GrantdSourceHasFaults
        expr: grantd_source_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A file in the source cannot be read
          description: Removals may be held until it is mended. grantd status names the file.

      - alert: GrantdStoreDown
        expr: grantd_store_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Passes on store {{ $labels.store }} fail
          description: Other stores are not affected. grantd doctor prints the mend.

      - alert: GrantdSweepOverdue
        expr: >-
          (time() - grantd_store_last_sweep_timestamp_seconds > ignoring (store) group_left () 3 * grantd_sweep_interval_seconds)
          and grantd_store_up == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Store {{ $labels.store }} has not been swept lately
          description: Drift on it goes unseen. If sweeps take longer than sweepInterval, raise it or shard.

      - alert: GrantdTenantsNeedAttention
        expr: grantd_tenants{state=~"blocked|failed"} > 0 unless ignoring (state) grantd_store_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tenants are {{ $labels.state }}
          description: grantd status lists them first, with the reasons.

      - alert: GrantdRemovalsHeld
        expr: grantd_held_removals > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Removals on store {{ $labels.store }} wait for approval
          description: Their logins still work. Run grantd approve REVISION, or revert the commit.

      - alert: GrantdDriftRepaired
        expr: increase(grantd_drift_repairs_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: Something was changed by hand on store {{ $labels.store }}
          description: grantd has set it back. grantd history shows what.

      - alert: GrantdRenewalOverdue
        expr: time() - grantd_credential_soonest_renewal_timestamp_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: A credential on store {{ $labels.store }} was not renewed on time
          description: It will expire. grantd status shows which tenant is stuck.

      - alert: GrantdCredentialExpiring
        expr: >-
          grantd_credential_soonest_expiry_timestamp_seconds - time() < 1800
          and time() - grantd_credential_soonest_renewal_timestamp_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: A credential on store {{ $labels.store }} is about to expire
          description: Its renewal is overdue. Once it expires, new connections are refused until the next good pass.
