# promtool test rules deploy/prometheus/alerts.test.yml
# A check without exp_alerts says that the alert is not firing at that time.
rule_files: [alerts.yml]
tests:
  - name: The service goes away
    interval: 1m
    input_series:
      - {series: 'up{job="iapctl"}', values: 1 1 0x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: IapctlUnwatched}
      - eval_time: 5m
        alertname: IapctlUnwatched
        exp_alerts:
          - exp_labels: {severity: critical, job: iapctl}
            exp_annotations:
              summary: Prometheus cannot read the lab's metrics, so no other alert can fire.
              action: Check that `iapctl serve` is running, and that Prometheus sends its token.

  - name: The disk fills up
    interval: 1m
    input_series:
      - {series: 'iapctl_problems{kind="storage"}', values: 0 0 1x5}
      - {series: 'iapctl_problems{kind="disk"}', values: 1x7}
    alert_rule_test:
      - {eval_time: 1m, alertname: IapctlCannotStore}
      - eval_time: 3m
        alertname: IapctlCannotStore
        exp_alerts:
          - exp_labels: {severity: critical, kind: storage}
            exp_annotations:
              summary: Results are not being stored (storage).
              action: Run `iapctl doctor`. Workers keep their finished results until you fix the cause.
      - {eval_time: 4m, alertname: IapctlDiskNearlyFull}
      - eval_time: 6m
        alertname: IapctlDiskNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, kind: disk}
            exp_annotations:
              summary: The disk of the private database has less than 1 GB left.
              action: Make room on it. A full disk stops Postgres.

  - name: The last worker restarts, and later dies
    interval: 1m
    input_series:
      - {series: 'iapctl_problems{kind="worker"}', values: 1 1 0x4 1x9}
    alert_rule_test:
      - {eval_time: 6m, alertname: IapctlStalled}
      - eval_time: 13m
        alertname: IapctlStalled
        exp_alerts:
          - exp_labels: {severity: critical, kind: worker}
            exp_annotations:
              summary: Work is waiting, and is not being done (worker).
              action: Run `iapctl doctor`, which names the cause.

  - name: A fault comes and goes
    interval: 1m
    input_series:
      - {series: 'iapctl_healthy', values: 1 0 0 0 1 0 0 0 1 0 0 0 1 0 0 0}
    alert_rule_test:
      - {eval_time: 6m, alertname: IapctlOftenUnhealthy}
      - eval_time: 15m
        alertname: IapctlOftenUnhealthy
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The lab has been unhealthy for most of the last half hour.
              action: Read the workers' logs for an error that recurs.

  - name: Jobs fail once
    interval: 1m
    input_series:
      - {series: 'iapctl_items{owner="ann", model="m", state="failed"}', values: 0x20 3x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: IapctlJobsFailing}
      - eval_time: 22m
        alertname: IapctlJobsFailing
        exp_alerts:
          - exp_labels: {severity: warning, owner: ann, model: m, state: failed}
            exp_annotations:
              summary: Jobs of ann have failed on m.
              action: Run `iapctl status` to see the errors.
      - {eval_time: 40m, alertname: IapctlJobsFailing}

  - name: A worker refuses a model
    interval: 1m
    input_series:
      - {series: 'iapctl_worker_refusals{host="gpu1"}', values: 0 1x9}
    alert_rule_test:
      - {eval_time: 3m, alertname: IapctlWorkerRefusesModel}
      - eval_time: 7m
        alertname: IapctlWorkerRefusesModel
        exp_alerts:
          - exp_labels: {severity: warning, host: gpu1}
            exp_annotations:
              summary: The worker on gpu1 cannot run one of its models.
              action: Read its log, fix the cause, and run `iapctl retry RUN`.
