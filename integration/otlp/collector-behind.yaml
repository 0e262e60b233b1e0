# A Collector that receives from streamsort, and keeps the order on the way to a store.

receivers:
  otlp:
    protocols:
      grpc: { endpoint: "127.0.0.1:14317" }

exporters:
  otlp/store:
    endpoint: "store.example.com:4317"
    retry_on_failure: { max_elapsed_time: 0 }
    # By default it sends ten requests at once, which undoes the order.
    sending_queue: { num_consumers: 1 }

service:
  pipelines:
    logs: { receivers: [otlp], exporters: [otlp/store] }
    metrics: { receivers: [otlp], exporters: [otlp/store] }
    traces: { receivers: [otlp], exporters: [otlp/store] }
