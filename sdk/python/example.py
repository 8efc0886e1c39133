"""Logs in, opens a ledger, pays, retries, pages and is refused."""

import json
import os

from partida import AuthenticatedClient, Client, models
from partida.api.accounts import create_account
from partida.api.assets import create_asset
from partida.api.balances import list_balances_by_alias
from partida.api.ledgers import create_ledger
from partida.api.login import create_token
from partida.api.organizations import create_organization
from partida.api.transactions import create_transaction, list_transactions
from partida.types import UNSET, Response, Unset


def ok[T](result: T | models.Error | None) -> T:
    """Each call returns its result or an Error. This raises the Error."""
    if result is None or isinstance(result, models.Error):
        raise RuntimeError(result)
    return result


url = os.environ.get("PARTIDA_URL", "http://127.0.0.1:3002")
login = models.TokenRequest("client_credentials", os.environ["PARTIDA_CLIENT_ID"], os.environ["PARTIDA_CLIENT_SECRET"])
token = ok(create_token.sync(client=Client(url), body=login))
client = AuthenticatedClient(url, token=token.access_token)

acme = ok(create_organization.sync(client=client, body=models.NewOrganization(legal_name="Acme", legal_document="1")))
ledger = ok(create_ledger.sync(acme.id, client=client, body=models.NewLedger(name="Main")))
dollar = models.NewAsset(name="US dollar", type_="currency", code="USD", scale=2)
ok(create_asset.sync(acme.id, ledger.id, client=client, body=dollar))
for alias in ["@wallet", "@shop"]:
    account = models.NewAccount(alias=alias, asset_code="USD", type_="deposit")
    ok(create_account.sync(acme.id, ledger.id, client=client, body=account))


def pay(key: str, payer: str, payee: str, value: str) -> Response[models.Error | models.Transaction]:
    amount = models.LegAmount(asset="USD", value=value)
    source = models.Source([models.Leg(payer, amount=amount)])
    distribute = models.Distribute([models.Leg(payee, amount=amount)])
    body = models.NewTransaction(send=models.Transfer("USD", value, source, distribute))
    return create_transaction.sync_detailed(acme.id, ledger.id, client=client, body=body, x_idempotency=key)


ok(pay("deposit-1", "@external/USD", "@wallet", "100").parsed)
paid = ok(pay("order-1", "@wallet", "@shop", "30.25").parsed)
print("paid", paid.amount)

# After a timeout, a 429 or a 5xx, send the same request with the same key. It posts at most once.
retry = pay("order-1", "@wallet", "@shop", "30.25")
is_same = ok(retry.parsed).id == paid.id
print(f"retried: replayed {retry.headers['X-Idempotency-Replayed']}, same transaction {json.dumps(is_same)}")

ok(pay("order-2", "@wallet", "@shop", "0.1").parsed)
cursor: str | Unset = UNSET
while True:
    page = ok(list_transactions.sync(acme.id, ledger.id, client=client, limit=2, cursor=cursor))
    print("page:", *(transaction.amount for transaction in page.items))
    if not (cursor := page.next_cursor):
        break

refusal = pay("order-3", "@wallet", "@shop", "500")
if isinstance(refusal.parsed, models.Error):
    print("refused:", refusal.status_code.value, refusal.parsed.code, refusal.parsed.title)

balances = ok(list_balances_by_alias.sync(acme.id, ledger.id, "@wallet", client=client))
print("wallet has", balances.items[0].available)
