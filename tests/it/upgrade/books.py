"""What the upgrade fixtures hold. The tests find a transaction by the idempotency key that it is given here."""

import json
import sys
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

LATIN_NAME = "JOÃO Álvares"
GREEK_NAME = "ΟΔΥΣΣΕΥΣ"
EXTERNAL = "@external/USD"

# A float would lose the last zero, so the client takes the quotes off this text.
ONE_POINT_FIFTY = "1.50, as a number"
# One entity of each kind is created with the first, and is patched with the second.
METADATA = {"era": "old", "order": 1042, "price": ONE_POINT_FIFTY, "vip": True}
ADDED_METADATA = {"added": "later", "count": 7, "rate": ONE_POINT_FIFTY, "done": False}

IMPORT_NAME = "payouts-2026-01"
CSV_WITH_REFERENCES = """\
reference,date,from,to,amount,asset,description,metadata.run
007,2024-05-06,@external/USD,ana,"1,200.50",USD,Salário,5
INV-2,,ana,bo,0.50,usd,,
"""
CSV_WITHOUT_REFERENCES = """\
from,to,amount,asset,memo
ana,bo,10.00,USD,Lunch
ana,bo,10.00,USD,Lunch
ana,bo,4,USD,
"""


class Client:
    def __init__(self, url: str) -> None:
        self.url = url
        self.token: str | None = None
        self.keyed_requests: list[dict[str, Any]] = []

    def send(self, method: str, path: str, body: Any = None, key: str | None = None) -> Any:
        text = "" if body is None else json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        text = text.replace(f'"{ONE_POINT_FIFTY}"', "1.50")
        request = Request(self.url + path, text.encode() or None, {"Content-Type": "application/json"}, method=method)
        if key:
            request.add_header("X-Idempotency", key)
        if self.token:
            request.add_header("Authorization", f"Bearer {self.token}")
        try:
            with build_opener(ProxyHandler({})).open(request) as response:
                answer = json.loads(response.read() or "null")
        except HTTPError as error:
            sys.exit(f"{method} {path} gave {error.read().decode()}")
        if key:
            self.keyed_requests.append({"key": key, "path": path, "body": text, "id": answer.get("id")})
        return answer

    def create(self, path: str, **fields: Any) -> str:
        """Returns the path of the new entity."""
        return f"{path}/{self.send('POST', path, fields)['id']}"

    def create_with_metadata(self, path: str, **fields: Any) -> str:
        entity = self.create(path, metadata=METADATA, **fields)
        self.send("PATCH", entity, {"metadata": ADDED_METADATA})
        return entity


def last_id(path: str) -> str:
    return path.split("/")[-1]


def transfer(
    source: str,
    value: str,
    destinations: str | dict[str, str],
    asset: str = "USD",
    source_fields: dict[str, Any] | None = None,
    destination_fields: dict[str, Any] | None = None,
    **fields: Any,
) -> dict[str, Any]:
    """The body of a transaction. `destinations` is one alias, or the part of each."""

    def leg(alias: str, part: str, more: dict[str, Any] | None) -> dict[str, Any]:
        return {"accountAlias": alias, "amount": {"asset": asset, "value": part}, **(more or {})}

    parts = {destinations: value} if isinstance(destinations, str) else destinations
    sources = {"from": [leg(source, value, source_fields)]}
    distribution = {"to": [leg(alias, part, destination_fields) for alias, part in parts.items()]}
    return {**fields, "send": {"asset": asset, "value": value, "source": sources, "distribute": distribution}}


def fill(client: Client) -> dict[str, Any]:
    """Fills the default tenant's books, and returns the paths and secrets that the tests need."""
    # Nothing is sent to this address. The tests patch it before they start a forwarder.
    webhook_fields = {"url": "http://127.0.0.1:9/", "eventTypes": ["message"], "metadata": METADATA}
    webhook = client.send("POST", "/v1/webhooks", webhook_fields)
    client.send("PATCH", f"/v1/webhooks/{webhook['id']}", {"metadata": ADDED_METADATA})
    client.send("POST", "/v1/settings/metadata-indexes/entities/transaction", {"metadataKey": "order"})

    parent = client.create("/v1/organizations", legalName="Holding", legalDocument="1")
    # These two names are different in lower case, and equal under full case folding.
    for name in ["Straße", "STRASSE"]:
        client.create(f"{parent}/ledgers", name=name)
    organization = client.create_with_metadata(
        "/v1/organizations",
        legalName=LATIN_NAME,
        doingBusinessAs=GREEK_NAME,
        legalDocument="2",
        parentOrganizationId=last_id(parent),
        address={"line1": "Rua Direita 1", "city": "São Paulo", "state": "SP", "zipCode": "01002", "country": "BR"},
    )
    ledger = client.create_with_metadata(f"{organization}/ledgers", name=GREEK_NAME)
    create_accounts(client, ledger)
    post_payments(client, ledger)
    post_on_route(client, ledger)
    client.create(f"{ledger}/periods", closedThrough="2024-03-31", description="First quarter", metadata=METADATA)
    return {
        "ledger": ledger,
        "backlogLedger": create_small_ledger(client, organization, LATIN_NAME),
        "webhook": {"id": webhook["id"], "secret": webhook["secret"]},
    }


def fill_for_tenant(client: Client) -> str:
    organization = client.create("/v1/organizations", legalName="Acme", legalDocument="3", metadata=METADATA)
    return create_small_ledger(client, organization, "Main")


def create_small_ledger(client: Client, organization: str, name: str) -> str:
    """A ledger in which `wallet` has 50 and `shop` has nothing."""
    ledger = client.create(f"{organization}/ledgers", name=name)
    client.create(f"{ledger}/assets", name="US dollar", type="currency", code="USD")
    for alias in ["wallet", "shop"]:
        client.create(f"{ledger}/accounts", alias=alias, assetCode="USD", type="deposit")
    client.send("POST", f"{ledger}/transactions/json", transfer(EXTERNAL, "50", "wallet"))
    return ledger


def post_backlog(client: Client, ledger: str) -> None:
    payment = transfer("wallet", "7", "shop", metadata=METADATA, source_fields={"metadata": METADATA})
    client.send("POST", f"{ledger}/transactions/json", payment, key="queued")
    message = {"topic": "order.shipped", "payload": {"order": 1042}}
    hold = transfer("wallet", "5", "shop", pending=True, expiresAt="2200-01-01T00:00:00Z", messages=[message])
    client.send("POST", f"{ledger}/transactions/json", hold, key="queued-hold")


def create_accounts(client: Client, ledger: str) -> None:
    """The accounts, and the entities that they refer to. Dollars have no scale."""
    client.create_with_metadata(f"{ledger}/assets", name="US dollar", type="currency", code="USD")
    client.create(f"{ledger}/assets", name="Real", type="currency", code="BRL", scale=2)
    rate = {"from": "USD", "to": "BRL", "rate": 543, "scale": 2}
    client.send("PUT", f"{ledger}/asset-rates", {**rate, "metadata": METADATA})
    client.send("PUT", f"{ledger}/asset-rates", {**rate, "metadata": METADATA | ADDED_METADATA})
    client.create_with_metadata(f"{ledger}/account-types", name="Deposit", keyValue="deposit")
    portfolio = client.create_with_metadata(f"{ledger}/portfolios", name="Retail", entityId="customer-1")
    segment = client.create_with_metadata(f"{ledger}/segments", name="North")

    accounts, deposit = f"{ledger}/accounts", {"assetCode": "USD", "type": "deposit"}
    groups = {"portfolioId": last_id(portfolio), "segmentId": last_id(segment)}
    wallet = client.create_with_metadata(accounts, alias="wallet", name=LATIN_NAME, **groups, **deposit)
    client.create(f"{wallet}/balances", key="savings")
    shop = client.create(accounts, alias="shop", name=GREEK_NAME, **deposit)
    client.create(accounts, alias="fees", parentAccountId=last_id(shop), **deposit)
    client.create(accounts, alias="frozen", blocked=True, **deposit)
    client.create(accounts, alias="carteira", assetCode="BRL", type="deposit")
    for alias in ["ana", "bo"]:
        client.create(accounts, alias=alias, **deposit)
    client.send("DELETE", client.create(accounts, alias="gone", metadata=METADATA, **deposit))

    borrower = client.create(accounts, alias="borrower", **deposit)
    balance = client.send("GET", f"{borrower}/balances")["items"][0]
    overdraft = {"allowOverdraft": True, "overdraftLimitEnabled": True, "overdraftLimit": "50"}
    client.send("PATCH", f"{ledger}/balances/{balance['id']}", {"settings": overdraft})


def post_payments(client: Client, ledger: str) -> None:
    transactions = f"{ledger}/transactions"

    def post(key: str, body: Any, path: str = "json") -> str:
        return client.send("POST", f"{transactions}/{path}", body, key)["id"]

    def wallet_pays(key: str, value: str, destinations: str | dict[str, str] = "shop", **fields: Any) -> str:
        return post(key, transfer("wallet", value, destinations, **fields))

    post("funding", transfer(EXTERNAL, "300", "wallet"))
    labels = {"route": "rent", "routeId": "01900000-0000-7000-8000-000000000001", "metadata": METADATA}
    wallet_pays("labelled", "12.5", description="Rent", source_fields=labels, **labels)
    post("backdated", transfer(EXTERNAL, "3", "shop", transactionDate="2024-03-01"))
    wallet_pays("announced", "1", messages=[{"topic": "order.paid", "payload": "Olá", "metadata": {"try": "1"}}])
    post("overdrawn", transfer("borrower", "30", "shop"))
    post("reais", transfer("@external/BRL", "10.25", "carteira", asset="BRL"))
    post("noted", transfer("wallet", "999", "shop"), "annotation")
    post("saved", transfer("wallet", "6", "wallet", destination_fields={"balanceKey": "savings"}), "block")

    # The patch replaces one value, removes one and adds others.
    draft = {"metadata": {"order": 1041, "draft": True}}
    patched = f"{transactions}/{wallet_pays('patched', '2', description='Draft', source_fields=draft, **draft)}"
    debit = next(it for it in client.send("GET", patched)["operations"] if it["type"] == "DEBIT")
    for path in [patched, f"{patched}/operations/{debit['id']}"]:
        metadata = {"order": 1043, "draft": None, **ADDED_METADATA}
        client.send("PATCH", path, {"description": "Final", "metadata": metadata})

    wallet_pays("open", "20", pending=True, messages=[{"topic": "order.shipped", "payload": {"order": 1042}}])
    wallet_pays("expiring", "5", pending=True, expiresAt="2200-01-01T00:00:00Z")
    post("commit", None, f"{wallet_pays('committed', '7', pending=True, metadata={'order': 1044})}/commit")
    post("cancel", None, f"{wallet_pays('cancelled', '8', pending=True)}/cancel")
    post("revert", None, f"{wallet_pays('reverted', '9')}/revert")

    captured = wallet_pays("captured", "10", {"fees": "1", "shop": "9"}, pending=True)
    post("capture", {"amount": "4"}, f"{captured}/commit")
    # Release 0.1.0 takes 0 and 10 for the first refund, and 1.06656 and 32.26344 for the second.
    sale = wallet_pays("sale", "30.00", {"fees": "1.00", "shop": "29.00"})
    post("refund", {"amount": "10.00"}, f"{sale}/revert")
    large_sale = wallet_pays("large-sale", "100.00", {"fees": "3.20", "shop": "96.80"})
    post("fine-refund", {"amount": "33.33"}, f"{large_sale}/revert")

    items = [
        transfer("wallet", "1.25", "shop", idempotencyKey="batch-item", metadata={"order": 1045, "batched": True}),
        transfer("wallet", "5000", "shop"),
        transfer("wallet", "0.75", "fees"),
    ]
    client.send("POST", f"{transactions}/batch", {"atomic": False, "transactions": items}, key="batch")


def post_on_route(client: Client, ledger: str) -> None:
    """Posts one payment while the ledger validates routes."""
    rubrics = {side: {"code": f"direct/{side}", "description": "Sale"} for side in ["debit", "credit"]}
    routes, entries = f"{ledger}/operation-routes", {"direct": rubrics}
    source = client.create_with_metadata(routes, title="Out", operationType="source", accountingEntries=entries)
    destination = client.create(routes, title="In", operationType="destination", accountingEntries=entries)
    sides = [last_id(source), last_id(destination)]
    route = client.create_with_metadata(f"{ledger}/transaction-routes", title="Pay", operationRoutes=sides)

    client.send("PATCH", f"{ledger}/settings", {"accounting": {"validateRoutes": True}})
    legs = {"source_fields": {"routeId": last_id(source)}, "destination_fields": {"routeId": last_id(destination)}}
    payment = transfer("wallet", "4.5", "shop", routeId=last_id(route), **legs)
    client.send("POST", f"{ledger}/transactions/json", payment, key="routed")
    client.send("PATCH", f"{ledger}/settings", {"accounting": {"validateRoutes": False, "validateAccountType": True}})
