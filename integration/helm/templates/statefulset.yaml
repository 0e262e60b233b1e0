{{- $needs := include "streamsort.needs" . | fromJson -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "streamsort.name" . }}
  labels: {{- include "streamsort.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "streamsort.name" . }}
  replicas: {{ .Values.replicaCount }}
  # Replicas do not depend on each other, so one that is not ready holds up no other.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "streamsort.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "streamsort.labels" . | nindent 8 }}
      # The checksum restarts the pods when the configuration changes.
      annotations: {{- merge (dict "checksum/config" (sha256sum .Values.config)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      automountServiceAccountToken: false
      # Their variables could take the place of one that the configuration reads.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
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
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, -c, /etc/streamsort/streamsort.toml, --log-format, json]
          env:
            {{- range $name, $value := .Values.env }}
            - name: {{ quote $name }}
              value: {{ quote $value }}
            {{- end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            {{- range $name, $port := $needs.ports }}
            - name: {{ $name }}
              containerPort: {{ int $port }}
            {{- end }}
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
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/streamsort
              readOnly: true
            # A worker with no journal spills here.
            - name: scratch
              mountPath: /var/tmp
            {{- if $needs.hasJournal }}
            - name: data
              mountPath: /var/lib/streamsort
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "streamsort.name" . }}
        - name: scratch
          emptyDir: {}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  {{- if $needs.hasJournal }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
  {{- end }}
