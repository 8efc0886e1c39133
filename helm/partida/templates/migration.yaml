{{- if .Values.migration.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "partida.metadata" (list . "migration") | nindent 2 }}
  annotations:
    # A bundled database does not exist before the install, so the first servers create the schema.
    helm.sh/hook: {{ ternary "pre-upgrade" "pre-install,pre-upgrade" .Values.postgres.bundled }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  activeDeadlineSeconds: {{ .Values.migration.timeoutSeconds }}
  template:
    metadata:
      {{- include "partida.podMetadata" (list . "migration") | nindent 6 }}
    spec:
      {{- include "partida.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "partida.container" . | indent 10 | trim }}
          args: [migrate]
          env:
            {{- include "partida.baseEnvironment" . | nindent 12 }}
          resources: {{ toJson .Values.resources }}
{{- end }}
