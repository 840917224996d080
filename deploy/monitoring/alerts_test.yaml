# promtool test rules deploy/monitoring/alerts_test.yaml. Each check lists every alert that fires.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy daemon raises nothing, even with credentials that live ten minutes
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_loop_healthy{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_journal_up{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_source_interval_seconds{job="grantd",instance="a"}', values: 30x90}
      - {series: 'grantd_sweep_interval_seconds{job="grantd",instance="a"}', values: 300x90}
      - {series: 'grantd_source_last_success_timestamp_seconds{job="grantd",instance="a"}', values: 0+60x90}
      - {series: 'grantd_source_problems{job="grantd",instance="a"}', values: 0x90}
      - {series: 'grantd_store_up{job="grantd",instance="a",store="pg"}', values: 1x90}
      - {series: 'grantd_store_last_sweep_timestamp_seconds{job="grantd",instance="a",store="pg"}', values: 0+60x90}
      - {series: 'grantd_tenants{job="grantd",instance="a",store="pg",state="ready"}', values: 9x90}
      - {series: 'grantd_tenants{job="grantd",instance="a",store="pg",state="failed"}', values: 0x90}
      - {series: 'grantd_held_removals{job="grantd",instance="a",store="pg"}', values: 0x90}
      - {series: 'grantd_drift_repairs_total{job="grantd",instance="a",store="pg"}', values: 4x90}
      - {series: 'grantd_credential_soonest_renewal_timestamp_seconds{job="grantd",instance="a",store="pg"}', values: 300+60x90}
      - {series: 'grantd_credential_soonest_expiry_timestamp_seconds{job="grantd",instance="a",store="pg"}', values: 600+60x90}
    promql_expr_test:
      - expr: &firing group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: []

  - name: a restart is no outage, but a long silence is
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1 0 0 1 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="GrantdDown"}', value: 1}

  - name: a daemon that left service discovery is down
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="GrantdDown"}', value: 1}

  - name: one shard that left service discovery is down, and one whose pod was replaced is not
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1 1 stale}
      - {series: 'grantd_build_info{job="grantd",instance="a",name="eu"}', values: 1 1 stale}
      - {series: 'up{job="grantd",instance="b"}', values: 1 1 stale}
      - {series: 'grantd_build_info{job="grantd",instance="b",name="us"}', values: 1 1 stale}
      - {series: 'up{job="grantd",instance="c"}', values: _ _ 1x10}
      - {series: 'grantd_build_info{job="grantd",instance="c",name="us"}', values: _ _ 1x10}
    promql_expr_test:
      - expr: group by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="GrantdDown",name="eu"}', value: 1}

  - name: polling stops without an error
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_source_up{job="grantd",instance="a"}', values: 1x30}
      - {series: 'grantd_source_interval_seconds{job="grantd",instance="a"}', values: 30x30}
      - {series: 'grantd_source_last_success_timestamp_seconds{job="grantd",instance="a"}', values: 0x30}
      - {series: 'grantd_loop_healthy{job="grantd",instance="a"}', values: 1x4 0x25}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="GrantdLoopStuck"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="GrantdLoopStuck"}', value: 1}
          - {labels: '{alertname="GrantdSourceStale"}', value: 1}

  - name: a source that is polled hourly is not stale in between
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_source_interval_seconds{job="grantd",instance="a"}', values: 3600x60}
      - {series: 'grantd_source_last_success_timestamp_seconds{job="grantd",instance="a"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 59m
        exp_samples: []

  - name: a dead store is one alert, not one for its tenants and sweeps too
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_store_up{job="grantd",instance="a",store="pg"}', values: 0x60}
      - {series: 'grantd_tenants{job="grantd",instance="a",store="pg",state="failed"}', values: 9x60}
      - {series: 'grantd_sweep_interval_seconds{job="grantd",instance="a"}', values: 300x60}
      - {series: 'grantd_store_last_sweep_timestamp_seconds{job="grantd",instance="a",store="pg"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="GrantdStoreDown"}', value: 1}

  - name: sweeps stop on a store that is up
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_store_up{job="grantd",instance="a",store="pg"}', values: 1x60}
      - {series: 'grantd_sweep_interval_seconds{job="grantd",instance="a"}', values: 300x60}
      - {series: 'grantd_store_last_sweep_timestamp_seconds{job="grantd",instance="a",store="pg"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: []
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="GrantdSweepOverdue"}', value: 1}

  - name: a bad commit waits for a person
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_store_up{job="grantd",instance="a",store="pg"}', values: 1x20}
      - {series: 'grantd_tenants{job="grantd",instance="a",store="pg",state="blocked"}', values: 1x20}
      - {series: 'grantd_held_removals{job="grantd",instance="a",store="pg"}', values: 30x20}
      - {series: 'grantd_source_problems{job="grantd",instance="a"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="GrantdRemovalsHeld"}', value: 1}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="GrantdRemovalsHeld"}', value: 1}
          - {labels: '{alertname="GrantdSourceHasFaults"}', value: 1}
          - {labels: '{alertname="GrantdTenantsNeedAttention"}', value: 1}

  - name: drift is reported for an hour
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_drift_repairs_total{job="grantd",instance="a",store="pg"}', values: 0 0 1x88}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="GrantdDriftRepaired"}', value: 1}
      - expr: *firing
        eval_time: 70m
        exp_samples: []

  - name: a missed renewal warns, and pages before the expiry
    interval: 1m
    input_series:
      - {series: 'up{job="grantd",instance="a"}', values: 1x90}
      - {series: 'grantd_credential_soonest_renewal_timestamp_seconds{job="grantd",instance="a",store="pg"}', values: 600x60}
      - {series: 'grantd_credential_soonest_expiry_timestamp_seconds{job="grantd",instance="a",store="pg"}', values: 3600x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="GrantdRenewalOverdue"}', value: 1}
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="GrantdRenewalOverdue"}', value: 1}
          - {labels: '{alertname="GrantdCredentialExpiring"}', value: 1}
