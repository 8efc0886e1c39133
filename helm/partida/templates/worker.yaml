{{- if .Values.worker.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "partida.metadata" (list . "worker") | nindent 2 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels:
      {{- include "partida.component" (list . "worker") | nindent 6 }}
  template:
    metadata:
      {{- include "partida.podMetadata" (list . "worker") | nindent 6 }}
    spec:
      {{- include "partida.pod" . | nindent 6 }}
      containers:
        - {{ include "partida.container" . | indent 10 | trim }}
          args: [forward]
          env:
            {{- include "partida.environment" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9464}
          {{- include "partida.alive" "metrics" | nindent 10 }}
          resources: {{ toJson .Values.worker.resources }}
{{- end }}
