# Headless, since a balancer would spread one stream over several orders.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "streamsort.name" . }}
  labels: {{- include "streamsort.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "streamsort.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := (include "streamsort.needs" . | fromJson).ports }}
    - name: {{ $name }}
      port: {{ int $port }}
    {{- end }}
