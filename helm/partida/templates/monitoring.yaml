{{- $name := include "partida.name" . }}
# Apart from the API's Service, which may be public. It leads to the servers and the workers, which have this port.
apiVersion: v1
kind: Service
metadata:
  {{- include "partida.metadata" (list . "metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "partida.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
{{- with .Values.monitoring }}
{{- if .serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "partida.metadata" (list $ "") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "partida.component" (list $ "metrics") | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: 15s}
{{- end }}
{{- if .alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "partida.metadata" (list $ "") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $release := printf "job=\"%s-metrics\",namespace=%q" $name $.Release.Namespace }}
  {{- $.Files.Get "files/alerts.yaml" | replace "job=\"partida\"" $release | replace "docs/runbook.md" .runbookUrl | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "partida.metadata" (list $ "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  partida.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
