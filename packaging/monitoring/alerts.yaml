# Alert rules for Prometheus. They expect the scrape job to be named runnel.
groups:
  - name: runnel
    rules:
      - alert: RunnelIsDown
        # A standby answers no scrape, so one broker that does is enough.
        expr: max(up{job="runnel"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No broker answers.}
      - alert: RunnelCatalogFails
        expr: increase(runnel_errors_total{kind="catalog"}[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: The catalog has failed. The broker's log has the cause.}
      - alert: RunnelDiskIsNearlyFull
        expr: runnel_disk_free_bytes / runnel_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Less than a tenth of the data directory's disk is free.}
      - alert: RunnelColdStoreFails
        expr: runnel_cold_store_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Records cannot move to the cold store or come back. The health check has the cause.}
      - alert: RunnelGroupHasMissedRecords
        expr: increase(runnel_group_missed_records_total[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Records of {{ $labels.topic }} were deleted before {{ $labels.group }} had acked them."}
      - alert: RunnelGroupIsBehind
        # A queue's group also waits for items that are delayed on purpose.
        expr: runnel_group_lag_seconds{group!~"queues/.*"} > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.group }} is over five minutes behind in {{ $labels.topic }}."}
      - alert: RunnelMemberIsNotAcking
        # A member that has nothing to read does not ack either.
        expr: runnel_group_member_since_ack_seconds > 300 and runnel_group_member_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.client }} on {{ $labels.host }} has stopped acking, and {{ $labels.group }} is behind."}
      - alert: RunnelCommitsAreSlow
        expr: histogram_quantile(0.99, rate(runnel_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: One commit in a hundred takes the broker over 250 ms.}
