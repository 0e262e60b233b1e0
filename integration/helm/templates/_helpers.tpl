{{/* The name of every object. A StatefulSet's name may have 52 characters, since a label of its pods adds a hash to it. */}}
{{- define "streamsort.name" -}}
{{- contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "streamsort.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "streamsort.labels" -}}
{{ include "streamsort.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A table's options under the names that streamsort takes them for: letter case and hyphens make no difference. */}}
{{- define "streamsort.options" -}}
{{- $options := dict }}
{{- range $name, $value := . }}{{ $_ := set $options (lower $name | replace "-" "_") $value }}{{ end }}
{{- toJson $options }}
{{- end }}

{{/* What the pod needs to know of the configuration, as JSON: its ports by name, and whether it has a journal.
     One that would leave the pod unreachable, or its journal off the volume, is refused here and not by a crash loop. */}}
{{- define "streamsort.needs" -}}
{{- $parsed := trimPrefix "\ufeff" .Values.config | fromToml }}
{{- with $parsed.Error }}{{ fail (print "config is not valid TOML: " .) }}{{ end }}
{{- $config := include "streamsort.options" $parsed | fromJson }}
{{- $source := include "streamsort.options" $config.source | fromJson }}
{{- $metrics := include "streamsort.options" $config.metrics | fromJson }}
{{- if not $metrics.address }}{{ fail "config has no [metrics], which the probes ask; add it, with address = \"0.0.0.0:9598\"" }}{{ end }}
{{- $ports := dict }}
{{- range $name, $address := dict "source" $source.address "source-http" $source.http_address "metrics" $metrics.address }}
{{- with $address }}
{{- if regexMatch "(?i)(^|//)\\s*(localhost|127\\.|\\[::1\\])" (toString .) }}
{{- fail (printf "config listens on %s, which nothing outside the pod can reach; write 0.0.0.0 as the host" .) }}
{{- end }}
{{- $port := regexFind ":[0-9]+/?\\s*$" (toString .) | trim | trimAll ":/" }}
{{- if not $port }}{{ fail (printf "config listens on %v, whose port the chart cannot tell; write it as in 0.0.0.0:6000" .) }}{{ end }}
{{- $_ := set $ports $name (atoi $port) }}
{{- end }}
{{- end }}
{{- with $config.data_dir }}
{{- $path := isAbs . | ternary . (print "/var/lib/streamsort/" .) | clean }}
{{- if or (contains "${" .) (not (hasPrefix "/var/lib/streamsort/" (print $path "/"))) }}
{{- fail (printf "config has data_dir = %q, which may not be on the pod's volume; write \"/var/lib/streamsort/journal\"" .) }}
{{- end }}
{{- end }}
{{- dict "ports" $ports "hasJournal" (hasKey $config "data_dir") | toJson }}
{{- end }}
