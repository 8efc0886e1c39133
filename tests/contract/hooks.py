"""Puts things that exist into generated requests, so that they get past 404 and into the rules."""

from collections import Counter
from datetime import UTC, datetime
from functools import cache
from typing import Any

import schemathesis

from estate import STATEMENT, Estate, authorization, login, send

# Fields whose rules the document can state only in words. `None` leaves the field out.
ACCEPTABLE: dict[str, object] = {
    "accountAlias": "@external/USD",
    "amount": "0.5",
    "assetCode": "USD",
    "closedThrough": "2001-01-31",
    "from": "USD",
    "key": "tips",
    "keyValue": "loan",
    "metadataKey": "order",
    "rate": 5,
    "to": "BRL",
    "type": "others",
    "code": "GOLD",
    **dict.fromkeys(["alias", "expiresAt", "messages", "settings", "transactionDate", "unique"]),
    **dict.fromkeys(["parentAccountId", "parentOrganizationId", "portfolioId", "segmentId"]),
}
SCRIPT = b"""(transaction V1 (chart-of-accounts-group-name A)
    (send USD 1|0 (source (from wallet :remaining)) (distribute (to @external/USD :remaining))))"""

calls: Counter[str] = Counter()


@cache
def estate_of(operation: str) -> Estate:
    """An operation that writes has a ledger of its own, so that it spoils no other's."""
    estate = Estate(pending=operation.endswith(("/commit", "/cancel")))
    if operation == "read" or "/transactions/" in operation or operation.endswith("/accounts"):
        _ = estate.transaction
    return estate


@schemathesis.hook
def before_call(_context: schemathesis.HookContext, case: schemathesis.Case[Any], _options: dict[str, Any]) -> None:
    """Of four requests in turn, three get a real path, and two of those also what the ledger would accept."""
    label = case.operation.label
    turn = calls[label]
    calls[label] += 1
    case.headers.update(authorization(case.path))
    if turn % 4 == 3:
        return
    estate = estate_of("read" if label.startswith(("GET", "HEAD")) else label)
    case.path_parameters = {name: getattr(estate, name) for name in case.path_parameters}
    if label.endswith("/reconciliation"):
        _ = estate.bank_statement_id
    if label.endswith(("/statement", "/reconciliation")):
        case.query = {**case.query, "account_id": estate.account_id}
    if turn % 2 == 1:
        return
    # An empty parameter is refused before any rule is reached.
    case.query = {name: value for name, value in case.query.items() if value not in ("", [])}
    if label.endswith("/history"):
        case.query = {"date": datetime.now(UTC).isoformat()}
    if label.endswith("/dsl"):
        case.body, case.media_type = SCRIPT, "application/octet-stream"
    if label.startswith("POST") and label.endswith("/bank-statements"):
        case.query, case.body = {}, STATEMENT
    if label.endswith("/access_token"):
        case.body, case.media_type = login("PARTIDA_TENANT"), "application/json"
    if label == "POST /v1/admin/tenants":
        case.body = {"name": f"tenant{turn}"}
    case.body = acceptable(case.body, label, estate)


def acceptable(body: Any, label: str, estate: Estate) -> Any:
    if not isinstance(body, dict):
        return body
    body = {name: ACCEPTABLE.get(name, value) for name, value in body.items() if ACCEPTABLE.get(name, ...) is not None}
    if "send" in body:
        implied = {"inflow": "source", "outflow": "distribute"}.get(label.rsplit("/")[-1])
        sides = ("@external/USD", estate.alias) if implied == "source" else (estate.alias, "@external/USD")
        body["send"] = {name: part for name, part in send(*sides, "1.5").items() if name != implied}
    if "operationRoutes" in body:
        body["operationRoutes"] = [estate.operation_route_id]
    if isinstance(body.get("transactions"), list):
        body["transactions"] = [acceptable(item, label, estate) for item in body["transactions"]]
    return body
