apiVersion: v2
name: partida
description: A double-entry ledger service that speaks the Midaz API
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
