# Example Prometheus rules for the file that `slurm-tpu sync` writes to sync.metrics_file.
# With a backup controller, the one that stands by writes nothing: hence `max by (cluster)`.
groups:
  - name: slurm-tpu
    rules:
      - alert: SlurmTpuSyncStopped
        expr: time() - max by (cluster) (slurm_tpu_last_sync_timestamp_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: sync has stopped, so nothing notices preemptions or orphans"
          action: Check the sync service on the controller, then run `slurm-tpu doctor`.

      - alert: SlurmTpuMetricsMissing
        expr: absent(slurm_tpu_last_sync_timestamp_seconds)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No slurm-tpu metrics are collected
          action: Check that sync.metrics_file is a .prom file in node_exporter's textfile directory.

      - alert: SlurmTpuCannotReadSlurm
        expr: slurm_tpu_slurm_readable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: slurmctld does not answer, so no slice is deleted"
          action: Start slurmctld.

      - alert: SlurmTpuCannotListZone
        expr: slurm_tpu_zone_readable == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: the {{ $labels.api }} API cannot list {{ $labels.zone }}"
          action: Run `slurm-tpu doctor`.

      - alert: SlurmTpuSliceNeedsAdmin
        expr: slurm_tpu_troubled_slices > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pool }}: {{ $value }} slices have a lasting problem, and may be billing"
          action: Read the notes in `slurm-tpu status`.

      - alert: SlurmTpuOrphans
        expr: slurm_tpu_orphan_slices > 0
        for: 30m # Longer than orphan_grace.
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pool }}: {{ $value }} slices exist that Slurm does not want"
          action: Run `slurm-tpu cleanup`.

      - alert: SlurmTpuPoolPaused
        expr: slurm_tpu_pool_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }} is paused, and creates no slices"
          action: "`slurm-tpu status` says why. It tries again by itself, unless an admin paused it."

      - alert: SlurmTpuPoolStuck
        expr: slurm_tpu_pool_stuck == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pool }}: Slurm does not start a job, although slices are free for it"
          action: "`slurm-tpu status` names the job. Try `scontrol reconfigure`."

      - alert: SlurmTpuNoCapacity
        expr: avg_over_time(slurm_tpu_pool_cooling[2h]) > 0.5 and slurm_tpu_pending_jobs > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }}: jobs are waiting, and Google keeps refusing"
          action: Add a zone, set wait_for_capacity, or ask for quota.

      - alert: SlurmTpuPoolClosed
        expr: slurm_tpu_pool_closed == 1 and slurm_tpu_pending_jobs > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }}: jobs are waiting, and a quota or the budget allows no slice"
          action: "`slurm-tpu status` says which. Raise it, or move the jobs to another pool."

      - alert: SlurmTpuBudgetLow
        expr: slurm_tpu_budget_spent / (slurm_tpu_budget_monthly > 0) >= 0.8 < 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}: {{ $value | humanizePercentage }} of the month's budget is spent"
          action: "`slurm-tpu usage --charge-overhead` shows who spent it."

      - alert: SlurmTpuBudgetReached
        expr: slurm_tpu_budget_spent >= slurm_tpu_budget_monthly > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }}: the month's budget is spent, so only free chips are used"
          action: Raise budget.monthly, or wait for the next month.

      - alert: SlurmTpuQuotaExpiring
        expr: slurm_tpu_quota_expiry_timestamp_seconds - time() > 0 < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "Quota {{ $labels.quota }} expires in {{ $value | humanizeDuration }}"
          action: Have it extended and change its `expires`, or let its jobs save their work.

      - alert: SlurmTpuQuotaExceeded
        expr: slurm_tpu_quota_chips_used > slurm_tpu_quota_chips_allowed
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Quota {{ $labels.quota }} has expired or shrunk, and {{ $value }} chips remain in {{ $labels.zone }}"
          action: They may be billed. Let their jobs finish, or run `slurm-tpu cleanup --pool POOL --force`.

      - alert: SlurmTpuIdleChips
        expr: slurm_tpu_chips{use="idle"} > 0
        for: 2h # Longer than idle_time.
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }}: {{ $value }} chips are billed without a job"
          action: See `slurm-tpu status`, and the pool's idle_time.

      - alert: SlurmTpuLedgerFailing
        expr: slurm_tpu_ledger_ok == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}: the state database cannot be written, so history and usage are being lost"
          action: Check the disk and the owner of state_dir.
