apiVersion: v1
kind: Pod
metadata:
  {{- include "partida.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "partida.podBasics" (list . 65532) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      image: {{ quote .Values.test.image }}
      {{- include "partida.lockedDown" . | nindent 6 }}
      env:
        - {name: API, value: "http://{{ include "partida.name" . }}:{{ .Values.service.port }}"}
      command:
        - sh
        - -exc
        - |
          curl --silent --show-error --fail --max-time 10 --retry 5 --retry-connrefused "$API/readyz"
          # Neither the books nor the metrics may be open to a caller without a token.
          for path in /v1/organizations /metrics; do
            test "$(curl --silent --max-time 10 --output /dev/null --write-out '%{http_code}' "$API$path")" = 401
          done
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 32Mi}
