{{- range $service, $shape := include "partida.bundled" . | fromYaml }}
{{- $values := get $.Values $service }}
{{- $this := list $ $service }}
{{- $name := printf "%s-%s" (include "partida.name" $) $service }}
{{- if $values.bundled }}
{{- if not $values.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "partida.metadata" $this | nindent 2 }}
  annotations:
    # The volume outlives the release, and is of no use without the password.
    helm.sh/resource-policy: keep
data:
  {{- $fresh := randAlphaNum 32 | b64enc }}
  {{ $values.passwordKey }}: {{ lookup "v1" "Secret" $.Release.Namespace $name | dig "data" $values.passwordKey $fresh }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "partida.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "partida.component" $this | nindent 4 }}
  ports:
    - {name: {{ $service }}, port: {{ $shape.port }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "partida.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "partida.component" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "partida.component" $this | nindent 8 }}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      {{- include "partida.podBasics" (list $ 999) | nindent 6 }}
      containers:
        - name: {{ $service }}
          image: {{ coalesce $values.image (include "partida.runningImage" $this) $shape.firstImage | quote }}
          {{- include "partida.lockedDown" $ | nindent 10 }}
          {{- pick $shape "args" "env" | toYaml | nindent 10 }}
          ports:
            - {name: {{ $service }}, containerPort: {{ $shape.port }}}
          readinessProbe:
            tcpSocket: {port: {{ $service }}}
            periodSeconds: 5
          # A pod that stays within its request is the last to be evicted when its node is short of memory.
          resources:
            requests: {cpu: 100m, memory: {{ $values.memory }}}
            limits: {memory: {{ $values.memory }}}
          volumeMounts:
            {{- range $shape.scratch }}
            - {name: {{ trimPrefix "/" . | replace "/" "-" }}, mountPath: {{ . }}}
            {{- end }}
            - {name: data, mountPath: {{ $shape.data }}}
      {{- with $shape.scratch }}
      volumes:
        {{- range . }}
        - {name: {{ trimPrefix "/" . | replace "/" "-" }}, emptyDir: {}}
        {{- end }}
      {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $values.storage }}}
{{- end }}
{{- end }}
