rule_files: [../../packaging/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="runnel",instance="leader"}', values: 1x20}
      - {series: 'up{job="runnel",instance="standby"}', values: 0x20}
      - {series: 'runnel_group_lag_seconds{group="stuck",topic="t"}', values: 0+60x20}
      - {series: 'runnel_group_lag_seconds{group="idle",topic="t"}', values: 0x20}
      - {series: 'runnel_group_lag_seconds{group="queues/q",topic="queues/q"}', values: 0+60x20}
      - {series: 'runnel_group_member_since_ack_seconds{group="stuck",client="c",host="h"}', values: 0+60x20}
      - {series: 'runnel_group_member_lag_seconds{group="stuck",client="c",host="h"}', values: 0+60x20}
      - {series: 'runnel_group_member_since_ack_seconds{group="stuck",client="spare",host="h"}', values: 0+60x20}
      - {series: 'runnel_group_member_lag_seconds{group="stuck",client="spare",host="h"}', values: 0x20}
      - {series: runnel_cold_store_up, values: 1x5 0x15}
    alert_rule_test:
      - {eval_time: 8m, alertname: RunnelColdStoreFails, exp_alerts: []}
      - eval_time: 15m
        alertname: RunnelColdStoreFails
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Records cannot move to the cold store or come back. The health check has the cause.}
      - {eval_time: 15m, alertname: RunnelIsDown, exp_alerts: []}
      - eval_time: 15m
        alertname: RunnelGroupIsBehind
        exp_alerts:
          - exp_labels: {severity: warning, group: stuck, topic: t}
            exp_annotations: {summary: stuck is over five minutes behind in t.}
      - eval_time: 15m
        alertname: RunnelMemberIsNotAcking
        exp_alerts:
          - exp_labels: {severity: warning, group: stuck, client: c, host: h}
            exp_annotations: {summary: "c on h has stopped acking, and stuck is behind."}
