# /// script
# requires-python = ">=3.15"
# dependencies = ["pika", "redis"]
# ///
"""Records what a released binary stores, as the fixtures of the upgrade tests.

    scripts/services run uv run tests/it/upgrade/record.py BINARY

It writes these files into a folder that is named after the binary's version. `books.py` says what the books hold.

    sqlite.sql, postgres.sql    the two databases
    sqlite.json, postgres.json  what their clients kept: paths, secrets, a cursor, and each request that had a key
    export.jsonl                the main ledger of the SQLite database
    references.csv, named.csv   the files that were imported into each main ledger
    redis.txt, messages.json    Redis and the queue, holding two acknowledged postings that postgres.sql lacks
"""

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pika
import redis

import books

BINARY = Path(sys.argv[1]).resolve()
EXCHANGE = "transaction.transaction_balance_operation.exchange"
# The tests put a name of their own in its place.
QUEUE = "fixture.queue"


class Installation:
    def __init__(self, folder: str, **settings: str) -> None:
        self.folder = folder
        # With no forwarder, the webhook's events are still waiting when the tests open the database.
        self.settings = {
            "SERVER_ADDRESS": "127.0.0.1:0",
            "FORWARDER_ENABLED": "false",
            "WEBHOOK_ALLOWED_NETWORKS": "127.0.0.1/32",
            **settings,
        }

    def run(self, *arguments: str | Path) -> str:
        return subprocess.check_output([BINARY, *arguments], env=self.settings, cwd=self.folder, text=True)

    @contextmanager
    def serve(self, ends_in_crash: bool = False, **settings: str) -> Iterator[books.Client]:
        environment = self.settings | settings
        with subprocess.Popen([BINARY], env=environment, cwd=self.folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = next(line.split()[-1] for line in server.stdout if line.startswith("Partida is listening on"))
                yield books.Client(url)
            finally:
                if ends_in_crash:
                    server.kill()
                else:
                    server.terminate()
                server.communicate()


def fill(installation: Installation, output: Path) -> dict[str, Any]:
    """Fills a database, and returns what its clients kept."""
    with installation.serve() as client:
        kept = books.fill(client)
        ledger_url = client.url + kept["ledger"]
        installation.run("import", "postings", output / "references.csv", "--url", ledger_url)
        installation.run("import", "postings", output / "named.csv", "--url", ledger_url, "--name", books.IMPORT_NAME)
        kept["cursor"] = client.send("GET", f"{kept['ledger']}/events?limit=1000")["next_cursor"]
        kept["requests"] = client.keyed_requests

    create_tenant = ["tenant", "create", "Acme", "--id", "acme", "--requests-in-flight", "9", "--json"]
    kept["tenant"] = json.loads(installation.run(*create_tenant))
    with installation.serve(MULTI_TENANT_ENABLED="true", AUTH_TOKEN_SECONDS="4000000000") as client:
        login = {"grantType": "client_credentials", **kept["tenant"]}
        del login["tenantId"], login["scope"]
        kept["token"] = client.token = client.send("POST", "/v1/login/oauth/access_token", login)["accessToken"]
        kept["tenantLedger"] = books.fill_for_tenant(client)
    return kept


def leave_backlog(installation: Installation, kept: dict[str, Any], output: Path) -> None:
    """Kills a server in async mode, between its answer to two postings and their recording."""
    broker_url, redis_url = os.environ["TEST_RABBITMQ_URL"], os.environ["TEST_REDIS_URL"]
    settings = {
        "REDIS_URL": redis_url,
        "RABBITMQ_URL": broker_url,
        "RABBITMQ_TRANSACTION_ASYNC": "true",
        "RABBITMQ_TRANSACTION_BALANCE_OPERATION_QUEUE": QUEUE,
        "RABBITMQ_TRANSACTION_BALANCE_OPERATION_KEY": QUEUE,
        "BULK_RECORDER_FLUSH_TIMEOUT_MS": "60000",
    }
    with pika.Connection(pika.URLParameters(broker_url)) as connection:
        channel = connection.channel()
        # This queue gets a copy of each message as it was published, without the marks of a redelivery.
        copies = channel.queue_declare("", exclusive=True).method.queue
        with installation.serve(ends_in_crash=True, **settings) as client:
            while client.send("GET", "/readyz")["checks"]["rabbitmq"]["status"] != "up":
                time.sleep(0.1)
            channel.queue_bind(copies, EXCHANGE, QUEUE)
            books.post_backlog(client, kept["backlogLedger"])
        kept["backlogRequests"] = client.keyed_requests
        messages = [describe_message(*channel.basic_get(copies, auto_ack=True)[1:]) for _ in client.keyed_requests]
        channel.queue_delete(QUEUE)
    write_json(output / "messages.json", messages)

    ledger_id = kept["backlogLedger"].split("/")[-1]
    (output / "redis.txt").write_text(redis_commands(redis.from_url(redis_url), f"partida:{{{ledger_id}}}:*"))
    head = psql(installation.settings["DATABASE_URL"], f"SELECT head FROM journals WHERE ledger_id = '{ledger_id}'")
    if int(head) >= int(messages[0]["properties"]["headers"]["x-last-entry"]):
        sys.exit("The server recorded its tail before it was killed. Try again on a quieter machine.")


def describe_message(properties: pika.BasicProperties, body: bytes) -> dict[str, Any]:
    given = {name: value for name, value in vars(properties).items() if value is not None}
    return {"properties": given, "base64Body": base64.b64encode(body).decode()}


def redis_commands(server: redis.Redis, pattern: str) -> str:
    """The lines that make `redis-cli` store these keys again. No argument has a space in it."""
    commands = []
    for key in sorted(server.keys(pattern)):
        if server.type(key) == b"hash":
            commands += [[b"HSET", key, field, value] for field, value in server.hgetall(key).items()]
        else:
            members = server.zrange(key, 0, -1, withscores=True, score_cast_func=bytes)
            commands += [[b"ZADD", key, score, member] for member, score in members]
        server.delete(key)
    return "".join(" ".join(map(quote_for_redis, command)) + "\n" for command in commands)


def quote_for_redis(argument: bytes) -> str:
    escaped = re.sub(rb'[^!-~]|["\\]', lambda byte: b"\\x" + byte[0].hex().encode(), argument)
    return f'"{escaped.decode()}"'


def psql(url: str, statement: str) -> str:
    return subprocess.check_output(["psql", "--no-psqlrc", "-qAt", "-d", url, "-c", statement], text=True)


def dump(*command: str) -> str:
    """Runs a program that prints SQL, and returns its statements, one to a line."""
    lines = [line.strip() for line in subprocess.check_output(command, text=True).splitlines()]
    code = [line for line in lines if line and not line.startswith(("--", "\\"))]
    return "".join(line + ("\n" if line.endswith(";") else " ") for line in code)


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def record_sqlite(folder: str, output: Path) -> None:
    installation = Installation(folder, DATA_DIR=folder)
    kept = fill(installation, output)
    write_json(output / "sqlite.json", kept)
    (output / "export.jsonl").write_text(installation.run("export", kept["ledger"].split("/")[-1]))
    (output / "sqlite.sql").write_text(dump("sqlite3", f"{folder}/partida.db", ".dump"))


def record_postgres(folder: str, output: Path) -> None:
    server_url, name = os.environ["TEST_POSTGRES_URL"], f"fixture_{uuid.uuid4().hex}"
    url = urlsplit(server_url)._replace(path=name).geturl()
    psql(server_url, f"CREATE DATABASE {name}")
    installation = Installation(folder, DATABASE_URL=url)
    kept = fill(installation, output)
    leave_backlog(installation, kept, output)
    write_json(output / "postgres.json", kept)
    (output / "postgres.sql").write_text(dump("pg_dump", "--no-owner", "--inserts", url))
    psql(server_url, f"DROP DATABASE {name}")


def main() -> None:
    version = subprocess.check_output([BINARY, "--version"], text=True).split()[-1]
    output = Path(__file__).resolve().parent / version
    output.mkdir(exist_ok=True)
    (output / "references.csv").write_text(books.CSV_WITH_REFERENCES)
    (output / "named.csv").write_text(books.CSV_WITHOUT_REFERENCES)
    with tempfile.TemporaryDirectory() as folder:
        record_sqlite(folder, output)
        record_postgres(folder, output)


if __name__ == "__main__":
    main()
