image: {repository: registry.example.com/partida}
replicas: 1
postgres: {existingSecret: postgres}
disruptionBudget: {enabled: false}
networkPolicy: {enabled: false}
migration: {enabled: false}
