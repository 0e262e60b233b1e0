# A Collector that sends to streamsort.

receivers:
  otlp:
    protocols:
      grpc: { endpoint: "127.0.0.1:5317" }
      http: { endpoint: "127.0.0.1:5318" }

exporters:
  otlp_grpc/streamsort:
    endpoint: "127.0.0.1:4317"
    tls: { insecure: true }
    # By default it drops a request after five minutes of trying, and pauses for up to 30 s between tries.
    retry_on_failure: { max_elapsed_time: 0, initial_interval: 1s, max_interval: 2s }
    # By default ten requests each pause on their own, so after an outage the oldest can come long after newer ones.
    sending_queue: { block_on_overflow: true, num_consumers: 1 }

service:
  pipelines:
    logs: { receivers: [otlp], exporters: [otlp_grpc/streamsort] }
    metrics: { receivers: [otlp], exporters: [otlp_grpc/streamsort] }
    traces: { receivers: [otlp], exporters: [otlp_grpc/streamsort] }
