# The whole deployment in one file: Vector starts streamsort, sends it events, and reads them back as JSON lines.
# That way back carries no metadata and no acknowledgements.

sources:
  streamsort:
    type: exec
    mode: streaming
    command:
      - sh
      - -c
      - |
        streamsort run -c /dev/stdin <<'END' &
        data_dir = "journal"

        [source]
        type = "vector"
        address = "127.0.0.1:6000"

        [[transforms]]
        type = "reorder"
        sort_paths = [".timestamp"]
        range = "5s"
        END
        # Vector stops its sources first, while its sink still has a last batch for streamsort.
        trap 'sleep 3; kill $!; wait' TERM
        wait $!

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

  # Gives streamsort's messages to Vector's log, and its events their timestamps back.
  from_streamsort:
    type: remap
    inputs: [streamsort]
    source: |
      if .stream == "stderr" {
        log(.message, level: "warn", rate_limit_secs: 0)
        abort
      }
      . = parse_json!(.message)
      .timestamp = parse_timestamp(.timestamp, "%+") ?? .timestamp

sinks:
  to_streamsort:
    type: vector
    inputs: [events]
    address: 127.0.0.1:6000
    acknowledgements:
      enabled: true
    batch:
      max_events: 10000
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
