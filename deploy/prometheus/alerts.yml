# Alert rules for a lab. They expect Prometheus to scrape `iapctl serve` under the job name iapctl.
# docs/lab.md shows the configuration, and alerts.test.yml shows when each rule fires.
groups:
  - name: iapctl
    rules:
      - alert: IapctlUnwatched
        expr: up{job="iapctl"} == 0 or absent(up{job="iapctl"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot read the lab's metrics, so no other alert can fire.
          action: Check that `iapctl serve` is running, and that Prometheus sends its token.

      - alert: IapctlCannotStore
        expr: iapctl_problems{kind=~"postgres|storage"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Results are not being stored ({{ $labels.kind }}).
          action: Run `iapctl doctor`. Workers keep their finished results until you fix the cause.

      - alert: IapctlStalled
        expr: iapctl_problems{kind=~"worker|generator|catalogue"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Work is waiting, and is not being done ({{ $labels.kind }}).
          action: Run `iapctl doctor`, which names the cause.

      # A fault that comes and goes never lasts long enough for the rules above.
      - alert: IapctlOftenUnhealthy
        expr: >
          avg_over_time(iapctl_healthy[30m]) < 0.5
          and changes(iapctl_healthy[30m]) >= 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The lab has been unhealthy for most of the last half hour.
          action: Read the workers' logs for an error that recurs.

      - alert: IapctlDiskNearlyFull
        expr: iapctl_problems{kind="disk"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk of the private database has less than 1 GB left.
          action: Make room on it. A full disk stops Postgres.

      - alert: IapctlJobsFailing
        expr: >
          iapctl_items{state="failed"}
          > (iapctl_items{state="failed"} offset 15m or 0 * iapctl_items{state="failed"})
        labels: {severity: warning}
        annotations:
          summary: Jobs of {{ $labels.owner }} have failed on {{ $labels.model }}.
          action: Run `iapctl status` to see the errors.

      - alert: IapctlWorkerRefusesModel
        expr: iapctl_worker_refusals > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The worker on {{ $labels.host }} cannot run one of its models.
          action: Read its log, fix the cause, and run `iapctl retry RUN`.
