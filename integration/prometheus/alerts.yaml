# Alerts for a scrape job named streamsort. Name this file under `rule_files`, and fit the thresholds to your `range`.

groups:
  - name: streamsort
    rules:
      - alert: StreamsortDown
        expr: up{job="streamsort"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: streamsort does not answer.
          description: Its senders buffer or block until it is back.

      - alert: StreamsortRefusesInput
        expr: streamsort_accepting == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: streamsort takes no input.
          description: A sink is down and max_journal is reached, or the disk is full. Its log says which.

      - alert: StreamsortSinkIsBehind
        expr: streamsort_oldest_waiting_seconds > 300
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Events have waited over five minutes for a sink.
          description: They are safe in the journal. The log says why the sink does not take them.

      - alert: StreamsortOutputIsBehind
        expr: >-
          streamsort_output_lag_seconds > 600
          and rate(component_received_events_total{component_kind="transform"}[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Events come in, but the output is over ten minutes behind the clock.
          description: A sender has a backlog or a slow clock, or a window is that long.

      - alert: StreamsortManyLateEvents
        expr: >-
          rate(streamsort_late_events_total[10m])
          / rate(component_received_events_total{component_kind="transform"}[10m]) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 1% of events come too late for their place.
          description: The histogram of lateness shows how much more range would cover them.

      - alert: StreamsortBudgetIsFull
        expr: rate(streamsort_forced_releases_total[10m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Events leave early to stay within the memory budget.
          description: They may be out of order. Raise memory_limit, and reload.

      - alert: StreamsortManyBadEvents
        expr: >-
          rate(component_errors_total{component_kind="transform"}[10m])
          / rate(component_received_events_total{component_kind="transform"}[10m]) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 1% of events cannot be read.
          description: The log shows examples, and the metrics count them by cause.

      - alert: StreamsortKeepsUndeliverableEvents
        expr: streamsort_undeliverable_events > 0
        labels:
          severity: warning
        annotations:
          summary: Events that a sink did not take are kept on disk.
          description: Read them with `streamsort resend --print`, mend the cause, and send them with `streamsort resend`.

      - alert: StreamsortPartitionIsHeldUp
        expr: streamsort_partition_held_up > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A partition of a Kafka group cannot go on.
          description: The log names the record that its output refuses, or the partition that the output lacks.
