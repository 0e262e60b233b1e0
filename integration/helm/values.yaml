image:
  # Where you have pushed the image.
  repository: streamsort
  # The chart's appVersion, unless it is set.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The configuration. The chart takes the ports from it, and gives each pod a volume if it has a data_dir.
# Use a file of your own with --set-file config=streamsort.toml.
config: |
  data_dir = "/var/lib/streamsort/journal"

  # Any pod can reach this port in the clear. Add tls here, or a NetworkPolicy.
  [source]
  type = "vector"
  address = "0.0.0.0:6000"

  [[transforms]]
  type = "reorder"
  sort_paths = [".timestamp"]
  range = "5s"
  memory_limit = "256M"

  [[sinks]]
  type = "vector"
  address = "${SINK_ADDRESS}"

  [metrics]
  address = "0.0.0.0:9598"

# The variables of the configuration. Put secrets in a Secret, and name that in envFrom.
env:
  SINK_ADDRESS: vector:6001
envFrom: []

# Each replica orders only what it is sent. Before you remove one, upgrade to a config with on_shutdown = "drain".
replicaCount: 1

persistence:
  # Room for max_journal, 1G by default, and for a log and two checkpoints of what is held.
  size: 5Gi
  storageClass: ""

# The limit covers memory_limit, and what waits to be journaled and to be sent.
resources:
  requests:
    cpu: 500m
    memory: 1Gi
  limits:
    memory: 1Gi

# A stop waits for the request in flight, and writes a checkpoint. One that is cut short loses nothing.
terminationGracePeriodSeconds: 60

# For certificates and other files that the configuration names.
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
