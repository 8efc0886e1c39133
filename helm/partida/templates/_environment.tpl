{{/* Takes the root and a service, and gives the source of its password. */}}
{{- define "partida.password" -}}
{{- $values := get (first .).Values (last .) -}}
{{- $secret := $values.existingSecret | default (printf "%s-%s" (include "partida.name" (first .)) (last .)) -}}
{secretKeyRef: {name: {{ quote $secret }}, key: {{ quote $values.passwordKey }}}}
{{- end }}

{{- define "partida.url" -}}
{secretKeyRef: {name: {{ quote .existingSecret }}, key: {{ quote .urlKey }}}}
{{- end }}

{{/* What the migration needs. It runs before the release's other objects exist, so it names no other service. */}}
{{- define "partida.baseEnvironment" -}}
{{- if .Values.postgres.bundled -}}
- {name: DB_TRANSACTION_HOST, value: {{ include "partida.name" . }}-postgres}
- {name: DB_TRANSACTION_PORT, value: "5432"}
- {name: DB_TRANSACTION_NAME, value: partida}
- {name: DB_TRANSACTION_USER, value: partida}
- {name: DB_TRANSACTION_PASSWORD, valueFrom: {{ include "partida.password" (list . "postgres") }}}
{{- else -}}
- {name: DATABASE_URL, valueFrom: {{ include "partida.url" .Values.postgres }}}
{{- end }}
- {name: AUTH_ENABLED, value: "true"}
- {name: MULTI_TENANT_ENABLED, value: {{ quote .Values.multiTenant }}}
{{- if .Values.tenantSecret }}
- {name: TENANT_SECRETS_DIR, value: /etc/partida/tenants}
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- /* As JSON, because Helm would print a large number with an exponent. */}}
- {name: {{ $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "partida.environment" -}}
{{ include "partida.baseEnvironment" . }}
- {name: METRICS_ADDRESS, value: ":9464"}
{{- with .Values.redis }}
{{- if or .bundled .hosts }}
- {name: REDIS_HOST, value: {{ join "," .hosts | default (printf "%s-redis:6379" (include "partida.name" $)) | quote }}}
{{- if or .bundled .existingSecret }}
- {name: REDIS_PASSWORD, valueFrom: {{ include "partida.password" (list $ "redis") }}}
{{- end }}
{{- else if .existingSecret }}
- {name: REDIS_URL, valueFrom: {{ include "partida.url" . }}}
{{- end }}
{{- end }}
{{- with .Values.rabbitmq }}
{{- if .bundled }}
- {name: RABBITMQ_HOST, value: {{ include "partida.name" $ }}-rabbitmq}
- {name: RABBITMQ_PORT_HOST, value: "5672"}
- {name: RABBITMQ_DEFAULT_USER, value: partida}
- {name: RABBITMQ_DEFAULT_PASS, valueFrom: {{ include "partida.password" (list $ "rabbitmq") }}}
{{- else if .existingSecret }}
- {name: RABBITMQ_URL, valueFrom: {{ include "partida.url" . }}}
{{- end }}
- {name: RABBITMQ_TRANSACTION_ASYNC, value: {{ quote .async }}}
{{- end }}
{{- end }}

{{- define "partida.hasRedis" -}}
{{- if or .Values.redis.bundled .Values.redis.hosts .Values.redis.existingSecret }}true{{ end }}
{{- end }}

{{- define "partida.serverEnvironment" -}}
{{ include "partida.environment" . }}
- {name: SERVER_ADDRESS, value: ":3002"}
- {name: SHUTDOWN_DELAY_SECONDS, value: {{ quote .Values.shutdownDelaySeconds }}}
- {name: FORWARDER_ENABLED, value: {{ not .Values.worker.enabled | quote }}}
{{- end }}
