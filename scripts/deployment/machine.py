"""Stands in for a container engine: what a manifest would start in containers runs here on loopback ports."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

ROOT = Path(__file__).parents[2]
PORTS = {"postgres": 5432, "redis": 6379, "rabbitmq": 5672}
PATIENCE_SECONDS = 120

type Environment = dict[str, str]


def run(*command: object, env: Environment | None = None, input: str = "", cwd: Path | None = None) -> str:
    """Runs a program that must succeed, and returns its output."""
    words = list(map(str, command))
    done = subprocess.run(
        words, env=env, input=input, cwd=cwd, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def until(process: subprocess.Popen[str], condition: Callable[[], object]) -> None:
    """Waits for a process to meet a condition, which may fail in the meantime."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            assert condition()
            return
        except AssertionError, OSError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def request(port: int, path: str, body: object = None, token: str = "") -> tuple[int, str]:
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


class Machine(ExitStack):
    """Ends what it started when it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = self.new_folder("partida-")
        self.hosts: list[str] = []
        self.ports: dict[int, int] = {}

    def new_folder(self, prefix: str) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix=prefix)))

    def spawn(self, *command: object, **options: Any) -> subprocess.Popen[str]:
        process = self.enter_context(subprocess.Popen(list(map(str, command)), text=True, **options))
        self.callback(process.terminate)
        return process

    def start_service(self, kind: str, host: str, env: Environment, command: Sequence[str] = ()) -> None:
        """Does what the official image does with this environment and command."""
        settings = " ".join(command).split(" --")[1:]
        serve = [ROOT / "scripts/services", "serve", kind, folder := self.new_folder("partida-service-"), *settings]
        process = self.spawn(*serve, env={**os.environ, **env}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdout
        url = process.stdout.readline().strip()
        self.hosts.append(host)
        self.ports[PORTS[kind]] = urlsplit(url).port or 0
        if kind == "postgres":
            user, password = env["POSTGRES_USER"], env["POSTGRES_PASSWORD"]
            access = folder / "data/pg_hba.conf"
            access.write_text(f"host all {user} 127.0.0.1/32 scram-sha-256\n{access.read_text()}")
            setup = f"CREATE USER {user} PASSWORD '{password}'; CREATE DATABASE {user} OWNER {user};"
            run("psql", "-Xv", "ON_ERROR_STOP=1", url, input=f"{setup} SELECT pg_reload_conf();")

    def localize(self, env: Environment, ports: Mapping[int, int]) -> Environment:
        """Swaps in loopback for the services' addresses and for the container's own `ports`."""

        def swap(value: str) -> str:
            value = re.sub(r"^(?=:\d+$)", "127.0.0.1", value)
            for host in self.hosts:
                value = re.sub(rf"(^|@){host}(?=:\d|$)", r"\g<1>127.0.0.1", value)
            known = {**self.ports, **ports}
            return re.sub(r"(?:^|(?<=127\.0\.0\.1:))\d+(?=/|$)", lambda n: str(known.get(int(n[0]), n[0])), value)

        return {name: swap(value) for name, value in env.items()}

    def start_partida(self, args: Sequence[str], env: Environment) -> subprocess.Popen[str]:
        return self.spawn(os.environ["PARTIDA_BIN"], *args, env=env, cwd=self.folder)

    def run_partida(self, args: Sequence[str], env: Environment) -> str:
        return run(os.environ["PARTIDA_BIN"], *args, env=env, cwd=self.folder)

    def assert_usable(self, port: int, env: Environment, first_client: Sequence[str]) -> None:
        """Follows the way from an installation to a first write."""
        assert request(port, "/v1/organizations")[0] == 401
        login = json.loads(self.run_partida([*first_client, "--json"], env))
        login = {
            "grantType": "client_credentials",
            "clientId": login["clientId"],
            "clientSecret": login["clientSecret"],
        }
        token = json.loads(request(port, "/v1/login/oauth/access_token", login)[1])["access_token"]
        assert request(port, "/v1/organizations", {"legalName": "Acme", "legalDocument": "1"}, token)[0] == 201
        assert not list(self.folder.iterdir()), "a container's root is read-only"

    def await_services(self, server: subprocess.Popen[str], port: int) -> None:
        """Waits until the server has reached every service that was started, and no other."""
        names = {"postgres": "database", "redis": "redis", "rabbitmq": "rabbitmq"}
        expected = {names[kind]: "up" if known in self.ports else "skipped" for kind, known in PORTS.items()}

        def checks() -> dict[str, str]:
            return {name: it["status"] for name, it in json.loads(request(port, "/readyz")[1])["checks"].items()}

        until(server, lambda: checks() == expected)
