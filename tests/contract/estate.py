"""One of everything that a path can name, each made when it is first asked for."""

import json
import os
from functools import cache, cached_property
from typing import Any

import requests

URL = os.environ["PARTIDA_URL"]
STATEMENT = b"Date,Amount,Balance\n2020-01-01,5,5\n2020-01-02,-2,3\n2020-01-02,2,5"
session = requests.Session()


def authorization(path: str) -> dict[str, str]:
    client = "PARTIDA_ADMIN" if path.startswith(("/v1/admin/", "/metrics")) else "PARTIDA_TENANT"
    return {"Authorization": f"Bearer {token(client)}"}


@cache
def token(variable: str) -> str:
    response = session.post(f"{URL}/v1/login/oauth/access_token", json=login(variable), timeout=60)
    return str(response.json()["accessToken"])


def login(variable: str) -> dict[str, Any]:
    client = json.loads(os.environ[variable])
    return {"grantType": "client_credentials", "clientId": client["clientId"], "clientSecret": client["clientSecret"]}


def call(method: str, path: str, body: Any = None) -> Any:
    response = session.request(method, URL + path, json=body, headers=authorization(path), timeout=60)
    assert response.ok, f"{method} {path} gave {response.text}"
    return response.json()


def create(path: str, **fields: object) -> str:
    return str(call("POST", path, fields)["id"])


def send(source: str, destination: str, value: str) -> dict[str, object]:
    def legs(alias: str) -> list[object]:
        return [{"accountAlias": alias, "share": {"percentage": 100}}]

    return {"asset": "USD", "value": value, "source": {"from": legs(source)}, "distribute": {"to": legs(destination)}}


class Estate:
    """Its attributes have the names of the path parameters."""

    alias = "wallet"
    code = asset_code = "USD"
    entity_name = "account"

    def __init__(self, *, pending: bool = False) -> None:
        self.pending = pending

    @cached_property
    def tenant(self) -> str:
        return str(call("POST", "/v1/admin/tenants", {"name": os.urandom(4).hex()})["tenantId"])

    @cached_property
    def client_id(self) -> str:
        return str(call("POST", f"/v1/admin/tenants/{self.tenant}/clients", {})["clientId"])

    @cached_property
    def organization_id(self) -> str:
        return create("/v1/organizations", legalName="Acme", legalDocument="1")

    @cached_property
    def ledger_id(self) -> str:
        return create(f"/v1/organizations/{self.organization_id}/ledgers", name="Main")

    @property
    def ledger(self) -> str:
        return f"/v1/organizations/{self.organization_id}/ledgers/{self.ledger_id}"

    @cached_property
    def asset_id(self) -> str:
        return create(f"{self.ledger}/assets", name="US dollar", type="currency", code="USD")

    @cached_property
    def account_id(self) -> str:
        _ = self.asset_id
        return create(f"{self.ledger}/accounts", assetCode="USD", type="deposit", alias=self.alias)

    @cached_property
    def balance_id(self) -> str:
        return create(f"{self.ledger}/accounts/{self.account_id}/balances", key="savings")

    @cached_property
    def transaction(self) -> Any:
        """A payment that draws on the wallet's overdraft."""
        default = call("GET", f"{self.ledger}/accounts/{self.account_id}/balances")["items"][0]["id"]
        call("PATCH", f"{self.ledger}/balances/{default}", {"settings": {"allowOverdraft": True}})
        body = {"send": send(self.alias, "@external/USD", "10"), "pending": self.pending, "metadata": {"order": 7}}
        return call("POST", f"{self.ledger}/transactions/json", body)

    @property
    def transaction_id(self) -> str:
        return str(self.transaction["id"])

    @property
    def operation_id(self) -> str:
        return str(self.transaction["operations"][-1]["id"])

    @cached_property
    def portfolio_id(self) -> str:
        return create(f"{self.ledger}/portfolios", name="Retail")

    @cached_property
    def segment_id(self) -> str:
        return create(f"{self.ledger}/segments", name="North")

    @cached_property
    def account_type_id(self) -> str:
        return create(f"{self.ledger}/account-types", name="Card", keyValue="card")

    @cached_property
    def operation_route_id(self) -> str:
        return create(f"{self.ledger}/operation-routes", title="Either way", operationType="bidirectional")

    @cached_property
    def transaction_route_id(self) -> str:
        return create(f"{self.ledger}/transaction-routes", title="Pay", operationRoutes=[self.operation_route_id])

    @cached_property
    def external_id(self) -> str:
        return str(call("PUT", f"{self.ledger}/asset-rates", {"from": "USD", "to": "EUR", "rate": 9})["externalId"])

    @cached_property
    def period_id(self) -> str:
        return create(f"{self.ledger}/periods", closedThrough="1999-12-31")

    @cached_property
    def bank_statement_id(self) -> str:
        path = f"{self.ledger}/accounts/{self.account_id}/bank-statements"
        response = session.post(URL + path, data=STATEMENT, headers=authorization(path), timeout=60)
        return str(response.json()["statementId"])

    @cached_property
    def bank_line_ids(self) -> list[str]:
        _ = self.bank_statement_id
        return [line["id"] for line in call("GET", f"{self.ledger}/accounts/{self.account_id}/bank-lines")["items"]]

    @property
    def bank_line_id(self) -> str:
        return self.bank_line_ids[0]

    @cached_property
    def bank_match_id(self) -> str:
        return create(f"{self.ledger}/accounts/{self.account_id}/bank-matches", lineIds=self.bank_line_ids[1:])

    @cached_property
    def index_key(self) -> str:
        key = f"k{os.urandom(4).hex()}"
        call("POST", f"/v1/settings/metadata-indexes/entities/{self.entity_name}", {"metadataKey": key})
        return key

    @cached_property
    def webhook_id(self) -> str:
        return create("/v1/webhooks", url=f"{URL}/health")

    @cached_property
    def delivery_id(self) -> str:
        return str(call("GET", f"/v1/deliveries?webhook_id={self.webhook_id}")["items"][0]["id"])
