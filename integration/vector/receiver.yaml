# The Vector behind streamsort.

sources:
  from_streamsort:
    type: vector
    address: 127.0.0.1:6001

sinks:
  # Stands for your own sinks. docs/vector.md has the settings that keep their order.
  ordered:
    type: console
    inputs: [from_streamsort]
    encoding:
      codec: json
    acknowledgements:
      enabled: true
