# The Vector in front of streamsort, tailing log files whose lines start with a time:
#   2025-03-14T09:26:01.250Z web-1 GET /cart 200

# Where Vector remembers how far it has read.
data_dir: .

sources:
  files:
    type: file
    include: ["logs/*.log*"]

transforms:
  # Vector's own .timestamp is the time of reading, which says nothing about the order. This puts each line's own there.
  events:
    type: remap
    inputs: [files]
    source: |
      line = parse_regex!(.message, r'^(?P<time>\S+) (?P<host>\S+)')
      .timestamp = parse_timestamp!(line.time, "%+")
      .host = line.host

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
