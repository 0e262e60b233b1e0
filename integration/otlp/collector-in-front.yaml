# A Collector that sends to streamsort. Its ten requests in flight do no harm here.

receivers:
  otlp:
    protocols:
      grpc: { endpoint: "127.0.0.1:5317" }
      http: { endpoint: "127.0.0.1:5318" }

exporters:
  otlp/streamsort:
    endpoint: "127.0.0.1:4317"
    tls: { insecure: true }
    # By default it drops a request after five minutes of trying, and refuses input while its queue is full.
    retry_on_failure: { max_elapsed_time: 0 }
    sending_queue: { block_on_overflow: true }

service:
  pipelines:
    logs: { receivers: [otlp], exporters: [otlp/streamsort] }
    metrics: { receivers: [otlp], exporters: [otlp/streamsort] }
    traces: { receivers: [otlp], exporters: [otlp/streamsort] }
