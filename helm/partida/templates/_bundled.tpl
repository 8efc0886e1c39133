{{/*
What differs between the bundled services. `data` is on the volume, and `scratch` is whatever else they write.
`firstImage` is for a new release whose values name no image.
*/}}
{{- define "partida.bundled" -}}
postgres:
  firstImage: postgres:19
  port: 5432
  data: /var/lib/postgresql/data
  scratch: [/var/run/postgresql, /tmp]
  env:
    - {name: POSTGRES_USER, value: partida}
    - {name: POSTGRES_PASSWORD, valueFrom: {{ include "partida.password" (list . "postgres") }}}
    - {name: PGDATA, value: /var/lib/postgresql/data/partida}
redis:
  port: 6379
  data: /data
  env:
    - {name: REDIS_PASSWORD, valueFrom: {{ include "partida.password" (list . "redis") }}}
  {{- /* Half of the limit, so that Redis refuses writes before the kernel kills it. */}}
  {{- $half := printf "%dmb" (div (include "partida.mebibytes" .Values.redis.memory) 2) }}
  args: [redis-server, --requirepass, $(REDIS_PASSWORD), --appendonly, "yes", --maxmemory, {{ $half }}, --maxmemory-policy, noeviction]
rabbitmq:
  firstImage: rabbitmq:4.4
  port: 5672
  {{- /* The Erlang cookie stays off the volume, whose group permissions Erlang would refuse. */}}
  data: /var/lib/rabbitmq/mnesia
  scratch: [/var/lib/rabbitmq, /var/log/rabbitmq, /tmp]
  env:
    - {name: RABBITMQ_DEFAULT_USER, value: partida}
    - {name: RABBITMQ_DEFAULT_PASS, valueFrom: {{ include "partida.password" (list . "rabbitmq") }}}
{{- end }}

{{/* Takes the root and a service, and gives the image of its StatefulSet in the cluster, if there is one. */}}
{{- define "partida.runningImage" -}}
{{- $ := first . -}}
{{- with lookup "apps/v1" "StatefulSet" $.Release.Namespace (printf "%s-%s" (include "partida.name" $) (last .)) -}}
{{ (first .spec.template.spec.containers).image }}
{{- end -}}
{{- end }}

{{- define "partida.mebibytes" -}}
{{ mul (regexFind "[0-9]+" .) (get (dict "Mi" 1 "Gi" 1024 "Ti" 1048576) (regexFind "[MGT]i" .)) }}
{{- end }}
