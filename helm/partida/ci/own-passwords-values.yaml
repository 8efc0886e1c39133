# As under `helm template` or Argo CD, where a generated password would change at each rendering.
image: {repository: registry.example.com/partida}
postgres: {bundled: true, existingSecret: postgres, storageClass: fast}
redis: {hosts: ["cache:6379"], existingSecret: redis}
