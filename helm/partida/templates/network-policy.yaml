{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "partida.metadata" (list $ "") | nindent 2 }}
spec:
  # Every pod of the release, the bundled services too.
  podSelector:
    matchLabels:
      {{- include "partida.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- $release := dict "podSelector" (dict "matchLabels" (include "partida.selector" $ | fromYaml)) }}
  ingress:
    - from: [{{ toJson $release }}]
    - ports: [{port: 3002}]
      {{- with .apiFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- with .metricsFrom }}
    - ports: [{port: 9464}]
      from: {{ toJson . }}
    {{- end }}
  {{- with .egress }}
  egress:
    - to: [{{ toJson $release }}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
