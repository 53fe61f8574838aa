# For promtool test rules. Its clock starts at the Unix time 0.
rule_files: [../../../../docs/alerts.yaml]
tests:
  - name: each rule fires for the topology in trouble, and for no other
    interval: 1m
    input_series:
      - {series: 'gale_topology_state{topology="good", state="running"}', values: 1x30}
      - {series: 'gale_checkpoint_timestamp_seconds{topology="good", task="1"}', values: 0+60x30}
      - {series: 'gale_watermark_timestamp_seconds{topology="good", component="sum", task="2"}', values: 0+60x30}
      - {series: 'gale_tuples_executed_total{topology="good", component="sum"}', values: 0+1000x30}
      - {series: 'gale_tuples_retried_total{topology="good", component="sum"}', values: 0+10x30}
      - {series: 'gale_tuples_dead_lettered_total{topology="good", component="in"}', values: 7x30}

      - {series: 'gale_topology_state{topology="done", state="finished"}', values: 1x30}
      - {series: 'gale_checkpoint_timestamp_seconds{topology="done", task="1"}', values: 0x30}
      - {series: 'gale_topology_state{topology="paused", state="inactive"}', values: 1x30}
      - {series: 'gale_watermark_timestamp_seconds{topology="paused", component="sum", task="2"}', values: 0x30}

      - {series: 'gale_topology_state{topology="bad", state="stalled"}', values: 1x30}
      - {series: 'gale_topology_stalled_seconds{topology="bad", cause="queue", component="sum"}', values: 0+60x30}
      - {series: 'gale_checkpoint_timestamp_seconds{topology="bad", task="1"}', values: 0x30}
      - {series: 'gale_watermark_timestamp_seconds{topology="bad", component="sum", task="2"}', values: 0x30}
      - {series: 'gale_watermark_timestamp_seconds{topology="bad", component="sum", task="3"}', values: 0+60x30}
      - {series: 'gale_tuples_executed_total{topology="bad", component="sum"}', values: 0+100x30}
      - {series: 'gale_tuples_retried_total{topology="bad", component="sum"}', values: 0+50x30}
      - {series: 'gale_tuples_dead_lettered_total{topology="bad", component="in"}', values: 0x28 1 1}

      - {series: 'gale_topology_state{topology="lost", state="degraded"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: GaleTopologyStalled}
      - {eval_time: 4m, alertname: GaleTopologyDown}
      - {eval_time: 5m, alertname: GaleCheckpointOld}
      - {eval_time: 15m, alertname: GaleWatermarkBehind}
      - {eval_time: 20m, alertname: GaleDeadLetters}
      - eval_time: 2m
        alertname: GaleTopologyStalled
        exp_alerts:
          - exp_labels: {topology: bad, cause: queue, component: sum, severity: critical}
            exp_annotations: {summary: bad is stalled (queue); see gale status bad}
      - eval_time: 30m
        alertname: GaleTopologyDown
        exp_alerts:
          - exp_labels: {topology: lost, severity: critical}
            exp_annotations: {summary: lost is not running; see gale status lost}
      - eval_time: 30m
        alertname: GaleCheckpointOld
        exp_alerts:
          - exp_labels: {topology: bad, severity: warning}
            exp_annotations: {summary: bad last completed a checkpoint 30m 0s ago}
      - eval_time: 30m
        alertname: GaleWatermarkBehind
        exp_alerts:
          - exp_labels: {topology: bad, component: sum, severity: warning}
            exp_annotations: {summary: sum in bad is 30m 0s behind}
      - eval_time: 30m
        alertname: GaleManyRetries
        exp_alerts:
          - exp_labels: {topology: bad, component: sum, severity: warning}
            exp_annotations: {summary: sum in bad retries over a tenth of its calls}
      - eval_time: 30m
        alertname: GaleDeadLetters
        exp_alerts:
          - exp_labels: {topology: bad, severity: warning}
            exp_annotations: {summary: bad gave up records; see gale dead-letters bad}
