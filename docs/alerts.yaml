# Sample Prometheus alert rules for Gale. Copy this file, adjust its thresholds, and list it under rule_files.
groups:
  - name: gale
    rules:
      # The cause may change during a stall, which would restart a "for" clause, so the rule reads the duration.
      - alert: GaleTopologyStalled
        expr: gale_topology_stalled_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }} is stalled ({{ $labels.cause }}); see gale status {{ $labels.topology }}"

      - alert: GaleTopologyDown
        expr: max by (topology) (gale_topology_state{state=~"waiting|starting|degraded|halted|failed"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }} is not running; see gale status {{ $labels.topology }}"

      # Keep the threshold well above topology.state.checkpoint.interval.ms.
      - alert: GaleCheckpointOld
        expr: |
          time() - max by (topology) (gale_checkpoint_timestamp_seconds) > 300
          and on (topology) gale_topology_state{state=~"running|stalled|degraded"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }} last completed a checkpoint {{ $value | humanizeDuration }} ago"

      # For live input. A topology that reads old events, or has no input, is behind by design.
      - alert: GaleWatermarkBehind
        expr: |
          time() - min by (topology, component) (gale_watermark_timestamp_seconds) > 900
          and on (topology) gale_topology_state{state=~"running|stalled"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} in {{ $labels.topology }} is {{ $value | humanizeDuration }} behind"

      - alert: GaleManyRetries
        expr: |
          sum by (topology, component) (rate(gale_tuples_retried_total[5m]))
          > 0.1 * sum by (topology, component) (rate(gale_tuples_executed_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} in {{ $labels.topology }} retries over a tenth of its calls"

      - alert: GaleDeadLetters
        expr: sum by (topology) (increase(gale_tuples_dead_lettered_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }} gave up records; see gale dead-letters {{ $labels.topology }}"

      - alert: GaleDeadLetterSpace
        expr: max by (topology, component) (gale_dead_letters_usage_ratio) >= 0.5
        labels: {severity: warning}
        annotations:
          summary: "The dead letters of {{ $labels.component }} in {{ $labels.topology }} take {{ $value | humanizePercentage }} of their limit"
