{{/* Short enough for a suffix, and for the hash that a StatefulSet adds to its pods' labels. */}}
{{- define "partida.name" -}}
{{- ternary .Release.Name (printf "%s-partida" .Release.Name) (contains "partida" .Release.Name) | trunc 43 | trimSuffix "-" -}}
{{- end }}

{{- define "partida.selector" -}}
app.kubernetes.io/name: partida
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "partida.labels" -}}
{{ include "partida.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the root and a component, and gives the labels that select its pods. */}}
{{- define "partida.component" -}}
{{ include "partida.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and a suffix, which may be empty. */}}
{{- define "partida.metadata" -}}
{{- $ := first . -}}
name: {{ list (include "partida.name" $) (last .) | compact | join "-" }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "partida.labels" $ | nindent 2 }}
{{- end }}
