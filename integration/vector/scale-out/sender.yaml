# Shares events between two instances by a hash of the group key, so that each host always meets the same one.
# Both send to the Vector of ../receiver.yaml.

sources:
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

  # For N instances, take the hash modulo N and give each remainder but the last a route.
  # The hash is written out so that it runs in any build of Vector; a full build also has `seahash`.
  shard:
    type: exclusive_route
    inputs: [events]
    routes:
      - name: a
        condition: |
          hash = 0
          for_each(chunks(encode_base16(encode_json(.host)), 12)) -> |_index, digits| {
            hash = mod(hash * 31 + parse_int!(digits, 16), 1000003)
          }
          mod(hash, 2) == 0

sinks:
  to_a:
    type: vector
    inputs: [shard.a]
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

  to_b:
    type: vector
    inputs: [shard._unmatched]
    routing:
      endpoints: ["127.0.0.1:6002"]
    acknowledgements:
      enabled: true
    batch:
      max_events: 10000
      max_bytes: 10000000
    request:
      concurrency: 1
      retry_max_duration_secs: 5
    healthcheck:
      enabled: false
