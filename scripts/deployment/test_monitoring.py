"""The alerts and the dashboard. That the binary serves their metrics is tested in tests/it/operating."""

import json
import re
from pathlib import Path

import yaml

from cluster import CHART, Cluster, Object
from machine import ROOT, run

RULES = CHART / "files/alerts.yaml"
ALERTS = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]

# An hour of a healthy server, a sample a minute, in promtool's notation.
HEALTHY = {
    "up{}": "1x60",
    'partida_http_requests_total{status="201"}': "0+1000x60",
    'partida_http_requests_total{status="503"}': "0+1x60",
    'partida_http_request_duration_seconds_bucket{operation="createTransaction",le="0.1"}': "0+1000x60",
    'partida_http_request_duration_seconds_bucket{operation="createTransaction",le="60"}': "0+1000x60",
    'partida_http_request_duration_seconds_bucket{operation="createTransaction",le="+Inf"}': "0+1000x60",
    'partida_recording_lag_seconds_bucket{le="0.1"}': "0+100x60",
    'partida_recording_lag_seconds_bucket{le="60"}': "0+100x60",
    'partida_recording_lag_seconds_bucket{le="+Inf"}': "0+100x60",
    "partida_recording_lag_seconds_count{}": "0+100x60",
    "partida_unrecorded_entries{}": "3x60",
    "partida_recoveries_total{}": "0x20 500x39",
    "partida_batch_postings_count{}": "0+100x60",
    "partida_fallbacks_total{}": "0+1x60",
}
# What differs from that, and the one alert that it must fire.
TROUBLES = [
    ("PartidaDown", "up{}", "0x60"),
    ("PartidaDown", "up{}", "1x30"),
    ("PartidaErrors", 'partida_http_requests_total{status="503"}', "0+50x60"),
    ("PartidaSlowPostings", next(name for name in HEALTHY if "duration" in name), "0+900x60"),
    ("PartidaLedgerHalted", "partida_halted_ledgers{}", "0x59 1"),
    ("PartidaMessageQuarantined", "partida_quarantined_total{}", "0x30 1x29"),
    ("PartidaRecordingBehind", 'partida_recording_lag_seconds_bucket{le="0.1"}', "0+50x60"),
    ("PartidaRecordingBehind", "partida_recording_lag_seconds_count{}", "7x60"),
    ("PartidaQueueBacklog", "partida_queue_backlog_messages{}", "0+100x60"),
    ("PartidaBrokerBypassed", "partida_breaker_state{}", "2x60"),
    ("PartidaBrokerBypassed", "partida_fallbacks_total{}", "0+50x60"),
    ("PartidaRepeatedRecoveries", "partida_recoveries_total{}", "0+1x60"),
    ("PartidaBalanceSyncBehind", "partida_balance_sync_lag_seconds{}", "0+60x60"),
    ("PartidaEventsBehind", 'partida_outbox_age_seconds{destination="webhook"}', "0+60x60"),
]


def scenario(series: dict[str, str], *firing: str) -> Object:
    inputs = [{"series": name.replace("{", '{job="partida",'), "values": values} for name, values in series.items()]
    samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "60m", "exp_samples": samples}
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def promtool(command: str, content: object, folder: Path) -> None:
    (folder / "rules.yaml").write_text(json.dumps(content))
    run("promtool", command, "rules", folder / "rules.yaml")


def test_each_alert_fires_on_its_trouble_and_only_then(tmp_path: Path) -> None:
    assert {alert for alert, _, _ in TROUBLES} == {rule["alert"] for rule in ALERTS}
    tests = [scenario(HEALTHY), *(scenario(HEALTHY | {name: values}, alert) for alert, name, values in TROUBLES)]
    promtool("test", {"rule_files": [str(RULES)], "tests": tests}, tmp_path)


def test_each_alert_links_to_its_section_of_the_runbook() -> None:
    sections = re.findall(r"^### (Partida\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    links = {rule["alert"]: rule["annotations"]["runbook_url"] for rule in ALERTS}
    assert links == {name: f"docs/runbook.md#{name.lower()}" for name in sections}


def test_the_chart_narrows_the_alerts_to_its_release(cluster: Cluster, tmp_path: Path) -> None:
    manifest = cluster.helm("template", "books", CHART, "-n", "bank", "-f", CHART / "ci/production-values.yaml")
    (rules,) = (it["spec"] for it in yaml.safe_load_all(manifest) if it and it["kind"] == "PrometheusRule")
    promtool("check", rules, tmp_path)
    selectors = [it for rule in rules["groups"][0]["rules"] for it in re.findall(r"{.*?}", rule["expr"])]
    assert selectors and all(it.startswith('{job="books-partida-metrics",namespace="bank"') for it in selectors)


def test_the_dashboards_queries_are_valid(tmp_path: Path) -> None:
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    assert rules
    promtool("check", {"groups": [{"name": "dashboard", "rules": rules}]}, tmp_path)
