{{- /* What the schema cannot say, or cannot say clearly. */ -}}
{{- $v := .Values }}
{{- if not $v.image.repository }}
{{- fail "Set image.repository to where you pushed the image built from the Dockerfile." }}
{{- end }}
{{- if not (or $v.postgres.bundled $v.postgres.existingSecret) }}
{{- fail "Set postgres.existingSecret to a Secret with the database's URL, or for a trial use the chart's trial.yaml." }}
{{- end }}
{{- if and (or $v.autoscaling.enabled (gt (int $v.replicas) 1)) (not (include "partida.hasRedis" .)) }}
{{- fail "More than one replica needs Redis: set redis.existingSecret, redis.hosts or redis.bundled, or replicas=1." }}
{{- end }}
{{- if and $v.redis.bundled $v.redis.hosts }}
{{- fail "Set redis.bundled or redis.hosts, not both." }}
{{- end }}
{{- if and $v.rabbitmq.async (not (or $v.rabbitmq.bundled $v.rabbitmq.existingSecret)) }}
{{- fail "rabbitmq.async needs rabbitmq.existingSecret or rabbitmq.bundled." }}
{{- end }}
{{- if and $v.ingress.enabled (not $v.ingress.host) }}
{{- fail "ingress.enabled needs ingress.host." }}
{{- end }}
{{- if and $v.ingress.enabled (not (or $v.ingress.tlsSecret $v.ingress.tlsEndsElsewhere)) }}
{{- fail "An Ingress without TLS would carry tokens as plain text. Set ingress.tlsSecret, or ingress.tlsEndsElsewhere=true." }}
{{- end }}
{{- $names := list }}
{{- range include "partida.serverEnvironment" . | fromYamlArray }}
{{- if has .name $names }}
{{- fail (printf "%s is set twice. Remove it from settings or extraEnv: the chart may set it from a value." .name) }}
{{- end }}
{{- $names = append $names .name }}
{{- end }}
