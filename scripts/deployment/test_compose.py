"""The services and the environment of compose.yaml, on top of the image's, lead to a working server."""

import json
import os
import re
import shutil
from typing import Any

import pytest

from machine import PORTS, ROOT, Machine, free_port, run


def services(machine: Machine, setup: str) -> Any:
    """Reads compose.yaml in a fresh folder, after the shell command `setup`."""
    folder, env = machine.new_folder("partida-compose-"), {"PATH": os.environ["PATH"]}
    shutil.copy(ROOT / "compose.yaml", folder)
    run("sh", "-ec", setup, cwd=folder)
    return json.loads(run("docker-compose", "config", "--format=json", env=env, cwd=folder))["services"]


def test_the_documented_steps_serve(machine: Machine) -> None:
    docs, dockerfile = ((ROOT / name).read_text() for name in ["docs/install.md", "Dockerfile"])
    (make_passwords,) = re.findall(r"^for .*>> \.env$", docs, re.MULTILINE)
    (first_client,) = re.findall(r"docker compose exec partida partida (tenant [a-z ]+[a-z])", docs)
    compose = services(machine, make_passwords)
    for kind in PORTS:
        machine.start_service(kind, kind, compose[kind]["environment"], compose[kind]["command"] or [])

    (image_env,), (command,) = (re.findall(rf"^{word} (.*)", dockerfile, re.MULTILINE) for word in ["ENV", "CMD"])
    env = dict(pair.split("=") for pair in image_env.split()) | compose["partida"]["environment"]
    (published,), port = compose["partida"]["ports"], free_port()
    local = machine.localize(env, {published["target"]: port})
    machine.await_services(machine.start_partida(json.loads(command), local), port)
    machine.assert_usable(port, local, first_client.split())


def test_older_volumes_can_keep_their_images(machine: Machine) -> None:
    steps = re.findall(r"^(?:for|printf) .*>> \.env$", (ROOT / "docs/install.md").read_text(), re.MULTILINE)
    compose = services(machine, "\n".join(steps))
    assert (compose["postgres"]["image"], compose["rabbitmq"]["image"]) == ("postgres:17", "rabbitmq:4.1")
    # Were the data looked for anywhere else, PostgreSQL would start with empty books.
    (volume,) = compose["postgres"]["volumes"]
    assert volume["source"] == "postgres"
    assert volume["target"] == compose["postgres"]["environment"]["PGDATA"] == "/var/lib/postgresql/data"


def test_there_is_no_default_password(machine: Machine) -> None:
    with pytest.raises(AssertionError, match="put one in .env"):
        services(machine, "true")
