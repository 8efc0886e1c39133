package: partida
output: partida/client.go
generate: {models: true, client: true}
output-options:
  name-normalizer: ToCamelCaseWithInitialisms
  # Tells null from absent, which a patch needs.
  nullable-type: true
compatibility:
  always-prefix-enum-values: true
