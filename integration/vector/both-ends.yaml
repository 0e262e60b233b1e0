# One Vector in front of streamsort and behind it.

sources:
  from_streamsort:
    type: vector
    address: 127.0.0.1:6001

  demo:
    type: demo_logs
    format: shuffle
    lines: [hello]
    sequence: true
    interval: 0.1

transforms:
  # Stands for your own sources: four hosts, whose events come up to 3 s out of order.
  events:
    type: remap
    inputs: [demo]
    source: |
      .host = "web-" + to_string(random_int(0, 4))
      .timestamp = from_unix_timestamp!(to_unix_timestamp(now(), "milliseconds") - random_int(0, 3000), "milliseconds")

sinks:
  to_streamsort:
    type: vector
    inputs: [events]
    routing:
      endpoints: ["127.0.0.1:6000"]
    acknowledgements:
      enabled: true
    batch:
      max_events: 10000
      # Well below the 100 MiB that streamsort takes, however large the events are.
      max_bytes: 10000000
    request:
      # One request at a time, so that a retry cannot fall behind newer events and make its own late.
      concurrency: 1
      retry_max_duration_secs: 5
    # The sink retries until streamsort is up, so either may start first.
    healthcheck:
      enabled: false

  # Stands for your own sinks. docs/vector.md has the settings that keep their order.
  ordered:
    type: console
    inputs: [from_streamsort]
    encoding:
      codec: json
    acknowledgements:
      enabled: true
