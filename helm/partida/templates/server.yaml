apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "partida.metadata" (list . "") | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if include "partida.hasRedis" . }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    # Without Redis, a second server is refused while the first runs.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "partida.component" (list . "server") | nindent 6 }}
  template:
    metadata:
      {{- include "partida.podMetadata" (list . "server") | nindent 6 }}
    spec:
      {{- include "partida.pod" . | nindent 6 }}
      # After the delay, Partida takes up to 24 seconds to stop.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 30 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "partida.component" (list . "server") | nindent 14 }}
      containers:
        - {{ include "partida.container" . | indent 10 | trim }}
          args: [serve]
          env:
            {{- include "partida.serverEnvironment" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 3002}
            - {name: metrics, containerPort: 9464}
          {{- include "partida.alive" "http" | nindent 10 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 2
          resources: {{ toJson .Values.resources }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "partida.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "partida.component" (list . "server") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
