# A Collector that receives from streamsort, and keeps the order on the way to a store.

receivers:
  otlp:
    protocols:
      grpc: { endpoint: "127.0.0.1:14317" }

exporters:
  otlp_grpc/store:
    endpoint: "store.example.com:4317"
    # By default it confirms what is only in its memory, which a crash loses, and sends ten requests at once, which undoes the order.
    sending_queue: { wait_for_result: true, num_consumers: 1 }
    # The store's answer goes back to streamsort, which has the events on disk and tries again.
    retry_on_failure: { enabled: false }

service:
  # Every Collector serves its own metrics on port 8888 unless it is told otherwise.
  telemetry:
    metrics:
      readers:
        - pull: { exporter: { prometheus: { host: "127.0.0.1", port: 8889 } } }
  pipelines:
    logs: { receivers: [otlp], exporters: [otlp_grpc/store] }
    metrics: { receivers: [otlp], exporters: [otlp_grpc/store] }
    traces: { receivers: [otlp], exporters: [otlp_grpc/store] }
