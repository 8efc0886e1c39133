{{/* What every pod of the chart has. Takes the root and a user id. */}}
{{- define "partida.podBasics" -}}
{{- $user := last . -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ $user }}
  runAsGroup: {{ $user }}
  fsGroup: {{ $user }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $field, $value := pick (first .).Values "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "partida.lockedDown" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The metadata of a pod that runs Partida. Takes the root and a component. */}}
{{- define "partida.podMetadata" -}}
{{- $ := first . -}}
labels:
  {{- include "partida.component" . | nindent 2 }}
  {{- with $.Values.podLabels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with $.Values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The spec of a pod that runs Partida, but for its containers. */}}
{{- define "partida.pod" -}}
{{ include "partida.podBasics" (list . 65532) }}
{{- with .Values.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- if or .Values.tenantSecret .Values.extraVolumes }}
volumes:
  {{- with .Values.tenantSecret }}
  - {name: tenants, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
  {{- end }}
  {{- with .Values.extraVolumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
{{- end }}

{{- define "partida.container" -}}
name: partida
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "partida.lockedDown" . }}
{{- if or .Values.tenantSecret .Values.extraVolumeMounts }}
volumeMounts:
  {{- if .Values.tenantSecret }}
  - {name: tenants, mountPath: /etc/partida/tenants, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes a port's name. A start may include a migration, so it gets five minutes. */}}
{{- define "partida.alive" -}}
startupProbe:
  httpGet: {path: /health, port: {{ . }}}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /health, port: {{ . }}}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}
