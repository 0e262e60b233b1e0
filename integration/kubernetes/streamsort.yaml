# streamsort between two Vectors. Set `image` to your build of ../container/Containerfile, and SINK_ADDRESS to the Vector
# behind it. Senders use streamsort-0.streamsort:6000.

apiVersion: v1
kind: ConfigMap
metadata:
  name: streamsort
data:
  streamsort.toml: |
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
---
# Headless, since a balancer would spread one stream over several orders.
apiVersion: v1
kind: Service
metadata:
  name: streamsort
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: streamsort
  ports:
    - name: vector
      port: 6000
    - name: metrics
      port: 9598
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamsort
spec:
  serviceName: streamsort
  # Each replica orders only what it is sent. Before you remove one, stop it with on_shutdown = "drain".
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: streamsort
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streamsort
    spec:
      # A stop waits for the request in flight, and writes a checkpoint. One that is cut short loses nothing.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: streamsort
          image: streamsort:0.1.0
          args: [run, -c, /etc/streamsort/streamsort.toml, --log-format, json]
          env:
            - name: SINK_ADDRESS
              value: vector:6001
          ports:
            - name: vector
              containerPort: 6000
            - name: metrics
              containerPort: 9598
          # /health fails while the journal is replayed, which a restart would only begin again. So liveness asks for /metrics.
          readinessProbe:
            httpGet:
              path: /health
              port: metrics
            periodSeconds: 5
          livenessProbe:
            httpGet:
              path: /metrics
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # The limit covers memory_limit, and what waits to be journaled and to be sent.
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/streamsort
              readOnly: true
            - name: data
              mountPath: /var/lib/streamsort
      volumes:
        - name: config
          configMap:
            name: streamsort
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        # Room for max_journal, 1G by default, and for a log and two checkpoints of what is held.
        resources:
          requests:
            storage: 5Gi
