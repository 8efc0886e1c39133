# A Prometheus rule file. The chart narrows the job's selector to its release, and sets the runbook's address.
groups:
  - name: partida
    rules:
      - alert: PartidaDown
        expr: up{job="partida"} == 0 or absent(up{job="partida"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A Partida process does not answer its scrape, or none is found.
          runbook_url: docs/runbook.md#partidadown

      - alert: PartidaErrors
        # Failing probes count: a server that is not ready gets no other requests.
        expr: |
          sum by (namespace, job) (rate(partida_http_requests_total{job="partida",status=~"5.."}[5m]))
            / sum by (namespace, job) (rate(partida_http_requests_total{job="partida"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail."
          runbook_url: docs/runbook.md#partidaerrors

      - alert: PartidaSlowPostings
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, le) (rate(
            partida_http_request_duration_seconds_bucket{job="partida",operation=~"createTransaction|createInflow|createOutflow"}[5m]
          ))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One posting in a hundred takes over {{ $value | humanizeDuration }}.
          runbook_url: docs/runbook.md#partidaslowpostings

      - alert: PartidaLedgerHalted
        expr: max by (namespace, job) (partida_halted_ledgers{job="partida"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A ledger has halted, because acknowledged postings may be lost.
          runbook_url: docs/runbook.md#partidaledgerhalted

      - alert: PartidaMessageQuarantined
        expr: sum by (namespace, job) (increase(partida_quarantined_total{job="partida"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A message from the queue could not be recorded.
          runbook_url: docs/runbook.md#partidamessagequarantined

      - alert: PartidaRecordingBehind
        # The lag is measured when an entry is recorded, so a full stop shows only in the second half.
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, le) (rate(partida_recording_lag_seconds_bucket{job="partida"}[5m]))) > 10
          or
          max by (namespace, job) (partida_unrecorded_entries{job="partida"}) > 0
            unless sum by (namespace, job) (rate(partida_recording_lag_seconds_count{job="partida"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Postings reach the database late, or not at all.
          runbook_url: docs/runbook.md#partidarecordingbehind

      - alert: PartidaQueueBacklog
        expr: max by (namespace, job) (partida_queue_backlog_messages{job="partida"}) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait in the queue."
          runbook_url: docs/runbook.md#partidaqueuebacklog

      - alert: PartidaBrokerBypassed
        expr: |
          max by (namespace, job) (partida_breaker_state{job="partida"}) > 0
          or
          sum by (namespace, job) (rate(partida_fallbacks_total{job="partida"}[2m]))
            / sum by (namespace, job) (rate(partida_batch_postings_count{job="partida"}[2m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: RabbitMQ does not take postings, so they are written directly.
          runbook_url: docs/runbook.md#partidabrokerbypassed

      - alert: PartidaRepeatedRecoveries
        # One loss of Redis recovers many ledgers at once, and is over within the window.
        expr: sum by (namespace, job) (rate(partida_recoveries_total{job="partida"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Ledgers keep losing their live state.
          runbook_url: docs/runbook.md#partidarepeatedrecoveries

      - alert: PartidaBalanceSyncBehind
        expr: max by (namespace, job) (partida_balance_sync_lag_seconds{job="partida"}) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The balances table is {{ $value | humanizeDuration }} behind.
          runbook_url: docs/runbook.md#partidabalancesyncbehind

      - alert: PartidaEventsBehind
        expr: max by (namespace, job, destination) (partida_outbox_age_seconds{job="partida"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An event has waited {{ $value | humanizeDuration }} for {{ $labels.destination }}.
          runbook_url: docs/runbook.md#partidaeventsbehind
