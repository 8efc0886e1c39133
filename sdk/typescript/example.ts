// Logs in, opens a ledger, pays, retries, pages and is refused.
import * as partida from "./partida";
import { client } from "./partida/client.gen";

const { PARTIDA_URL = "http://127.0.0.1:3002", PARTIDA_CLIENT_ID = "", PARTIDA_CLIENT_SECRET = "" } = process.env;
// With this, a refusal is thrown and `data` is always there. Without it, a refusal is returned as `error`.
const throwOnError = true;

client.setConfig({ baseUrl: PARTIDA_URL });
const { data: token } = await partida.createToken({
  body: { grantType: "client_credentials", clientId: PARTIDA_CLIENT_ID, clientSecret: PARTIDA_CLIENT_SECRET },
  throwOnError,
});
client.setConfig({ auth: token.access_token });

const { data: organization } = await partida.createOrganization({
  body: { legalName: "Acme", legalDocument: "1" },
  throwOnError,
});
const { data: ledger } = await partida.createLedger({
  path: { organization_id: organization.id },
  body: { name: "Main" },
  throwOnError,
});
const path = { organization_id: organization.id, ledger_id: ledger.id };
await partida.createAsset({ path, body: { name: "US dollar", type: "currency", code: "USD", scale: 2 }, throwOnError });
for (const alias of ["@wallet", "@shop"]) {
  await partida.createAccount({ path, body: { alias, assetCode: "USD", type: "deposit" }, throwOnError });
}

function payment(key: string, from: string, to: string, value: string) {
  const all = (accountAlias: string) => [{ accountAlias, amount: { asset: "USD", value } }];
  const send: partida.Transfer = { asset: "USD", value, source: { from: all(from) }, distribute: { to: all(to) } };
  return { path, headers: { "X-Idempotency": key }, body: { send } };
}

await partida.createTransaction({ ...payment("deposit-1", "@external/USD", "@wallet", "100"), throwOnError });
const order = payment("order-1", "@wallet", "@shop", "30.25");
const paid = await partida.createTransaction({ ...order, throwOnError });
console.log("paid", paid.data.amount);

// After a timeout, a 429 or a 5xx, send the same request with the same key. It posts at most once.
const retry = await partida.createTransaction({ ...order, throwOnError });
const replayed = retry.response.headers.get("X-Idempotency-Replayed");
console.log(`retried: replayed ${replayed}, same transaction ${retry.data.id === paid.data.id}`);

await partida.createTransaction({ ...payment("order-2", "@wallet", "@shop", "0.1"), throwOnError });
const query: partida.ListTransactionsData["query"] = { limit: 2 };
do {
  const { data: page } = await partida.listTransactions({ path, query, throwOnError });
  console.log("page:", ...page.items.map((transaction) => transaction.amount));
  query.cursor = page.next_cursor;
} while (query.cursor);

const { error, response } = await partida.createTransaction(payment("order-3", "@wallet", "@shop", "500"));
// A request that got no answer has an `error` and no `response`.
if (!response) {
  throw error;
}
if (error) {
  console.log(`refused: ${response.status} ${error.code} ${error.title}`);
}

const { data: balances } = await partida.listBalancesByAlias({ path: { ...path, alias: "@wallet" }, throwOnError });
console.log("wallet has", balances.items[0].available);
