"""Each value set is installed on an API server, and its containers' commands are run with the real binary."""

import os
import re
import secrets
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from cluster import CHART, Cluster, Object, Release
from machine import ROOT, Environment, Machine, free_port, request, run, until

IMAGE = "--set=image.repository=partida"
TRIAL = [IMAGE, "--values", CHART / "trial.yaml"]
# Under these names, the value sets expect external services.
EXTERNAL = {
    "postgres": ("database", "postgres://partida:{}@database:5432/partida"),
    "redis": ("cache", "redis://:{}@cache:6379"),
    "rabbitmq": ("broker", "amqp://partida:{}@broker:5672/%2f"),
}


@pytest.mark.parametrize("values", sorted(CHART.glob("ci/*.yaml")), ids=lambda path: path.stem)
def test_a_value_set_installs_and_serves(cluster: Cluster, machine: Machine, values: Path) -> None:
    cluster.helm("lint", "--strict", CHART, "--values", values)
    release = Release(cluster, "--values", values)
    # Unknown fields are errors here, and so is the warning about a pod that is not locked down.
    strictly = ["--server-side", "--field-manager=helm", "--dry-run=server", "--validate=strict"]
    release.kubectl("apply", *strictly, "-f-", input=release.manifest)
    start_services(release, machine, yaml.safe_load(values.read_text()))

    for job in release.all("Job"):
        _, args, env = release.launch_of(job)
        assert "up to date" in machine.run_partida(args, machine.localize(env, {}))
    pods = {it["metadata"]["name"]: start_pod(release, machine, it) for it in release.all("Deployment")}
    server, ports, env = pods["partida"]
    machine.await_services(server, ports["http"])
    (first_client,) = re.findall(r" -- partida (.+)", release.helm("get", "notes", "partida"))
    machine.assert_usable(ports["http"], env, first_client.split())

    (test,) = release.all("Pod")
    container, _, env = release.launch_of(test)
    (api,) = (it["spec"]["ports"][0] for it in release.all("Service") if it["metadata"]["name"] == "partida")
    assert env["API"] == f"http://partida:{api['port']}"
    run(*container["command"], env={"PATH": os.environ["PATH"], "API": f"http://127.0.0.1:{ports[api['targetPort']]}"})

    for process, ports, _ in pods.values():
        assert "partida_outbox_age_seconds" in request(ports["metrics"], "/metrics")[1]
        process.kill()


def start_services(release: Release, machine: Machine, values: Object) -> None:
    for kind, (host, url) in EXTERNAL.items():
        service, password = values.get(kind, {}), secrets.token_hex()
        if name := service.get("existingSecret"):
            keys = [f"--from-literal=url={url.format(password)}", f"--from-literal=password={password}"]
            release.kubectl("create", "secret", "generic", name, *keys)
        if service.get("bundled"):
            (bundled,) = (it for it in release.all("StatefulSet") if it["metadata"]["name"] == f"partida-{kind}")
            _, args, env = release.launch_of(bundled)
            machine.start_service(kind, bundled["spec"]["serviceName"], env, args)
        elif service:
            env = dict.fromkeys(["POSTGRES_USER", "RABBITMQ_DEFAULT_USER"], "partida")
            env |= dict.fromkeys(["POSTGRES_PASSWORD", "RABBITMQ_DEFAULT_PASS"], password)
            machine.start_service(kind, host, env, ["redis-server", "--requirepass", password] * (kind == "redis"))


def start_pod(
    release: Release, machine: Machine, deployment: Object
) -> tuple[subprocess.Popen[str], dict[str, int], Environment]:
    """Returns once its probes pass, with its local ports by name."""
    container, args, env = release.launch_of(deployment)
    ports = {port["name"]: free_port() for port in container["ports"]}
    local = machine.localize(env, {port["containerPort"]: ports[port["name"]] for port in container["ports"]})
    process = machine.start_partida(args, local)
    probes = [probe["httpGet"] for name, probe in container.items() if name.endswith("Probe")]
    until(process, lambda: {request(ports[it["port"]], it["path"])[0] for it in probes} == {200})
    return process, ports, local


def test_generated_passwords_are_unique_and_outlast_an_upgrade_and_a_reinstall(cluster: Cluster) -> None:
    def passwords(release: Release) -> list[str]:
        return [release.secret(f"partida-{kind}", "password") for kind in EXTERNAL]

    release = Release(cluster, *TRIAL)
    first = passwords(release)
    assert len({*first, *passwords(Release(cluster, *TRIAL))}) == 6
    release.apply()
    assert passwords(release) == first
    release.helm("uninstall", "partida", "--no-hooks")
    release.apply()
    assert passwords(release) == first


def test_an_upgrade_keeps_the_images_that_can_open_the_volumes(cluster: Cluster) -> None:
    def images(release: Release) -> list[str]:
        return sorted(release.launch_of(it)[0]["image"] for it in release.all("StatefulSet"))

    release = Release(cluster, *TRIAL)
    compose = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    postgres, rabbitmq, redis = (re.findall(r"[a-z]+:[\d.]+", compose[kind]["image"])[0] for kind in sorted(EXTERNAL))
    assert images(release) == [postgres, rabbitmq, redis]

    release.options = (*TRIAL, "--set=postgres.image=postgres:17,rabbitmq.image=rabbitmq:4.1,redis.image=redis:7.4")
    release.apply()
    assert images(release) == ["postgres:17", "rabbitmq:4.1", "redis:7.4"]

    release.options = (*TRIAL, "--reset-values")
    release.apply()
    assert images(release) == ["postgres:17", "rabbitmq:4.1", redis]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ("image.repository=", "Set image.repository"),
        ("postgres.bundled=false", "Set postgres.existingSecret"),
        ("redis.bundled=false", "needs Redis"),
        ("redis.bundled=false,replicas=1,autoscaling.enabled=true", "needs Redis"),
        ("redis.hosts={a:1}", "not both"),
        ("rabbitmq.bundled=false,rabbitmq.async=true", "rabbitmq.async needs"),
        ("ingress.enabled=true", "needs ingress.host"),
        ("ingress.enabled=true,ingress.host=ledger.example.com", "without TLS"),
        ("settings.AUTH_ENABLED=false", "AUTH_ENABLED is set twice"),
        ("replicaCount=3", "replicaCount"),
        ("redis.memory=lots", "memory"),
    ],
)
def test_wrong_values_are_refused(cluster: Cluster, values: str, complaint: str) -> None:
    with pytest.raises(AssertionError, match=complaint):
        cluster.helm("template", CHART, *TRIAL, "--set", values)


def test_the_chart_names_the_version_of_the_binary() -> None:
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
