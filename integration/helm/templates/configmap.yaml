apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "streamsort.name" . }}
  labels: {{- include "streamsort.labels" . | nindent 4 }}
data:
  streamsort.toml: {{ toJson .Values.config }}
