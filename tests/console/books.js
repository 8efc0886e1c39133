// A small ledger of a test's own, set up through the API.

import { randomUUID } from "node:crypto";

/** A side of a transfer: an alias, with `#key` after it for a named balance. @typedef {string} Side */

export const EXTERNAL = "@external/USD";

/** @param {number} days */
export function daysAgo(days) {
  return new Date(Date.now() - days * 86_400_000).toISOString().slice(0, 10);
}

/** @param {Side} side @param {string} value */
export function leg(side, value) {
  const [accountAlias, balanceKey] = side.split("#");
  return { accountAlias, balanceKey, amount: { asset: "USD", value } };
}

/** It has the accounts `@alice` and `@bob`, both empty. @param {import("./site.js").Site} site */
export async function openBooks({ url, api }) {
  const organization = await api("/organizations", { legalName: "Acme", legalDocument: randomUUID() });
  const ledgers = `/organizations/${organization.id}/ledgers`;
  const path = `${ledgers}/${(await api(ledgers, { name: "Main" })).id}`;
  await api(`${path}/assets`, { name: "US dollar", type: "currency", code: "USD" });

  /** Returns its path below the ledger's. @param {string} alias */
  const open = async (alias) => {
    const { id } = await api(`${path}/accounts`, { alias, name: alias.slice(1), type: "deposit", assetCode: "USD" });
    return `accounts/${id}`;
  };
  /**
   * Returns the transaction's path below the ledger's.
   * @type {(from: Side, to: Side, value: string, more?: object) => Promise<string>}
   */
  const pay = async (from, to, value, more) => {
    const send = { asset: "USD", value, source: { from: [leg(from, value)] }, distribute: { to: [leg(to, value)] } };
    const { id } = await api(`${path}/transactions/json`, { send, metadata: { nonce: randomUUID() }, ...more });
    return `transactions/${id}`;
  };
  /** @type {(alias: string, key?: string) => Promise<string>} */
  const available = async (alias, key = "default") => {
    /** @type {{key: string, available: string}[]} */
    const balances = (await api(`${path}/accounts/alias/${alias}/balances`)).items;
    return balances.find((balance) => balance.key === key)?.available ?? "";
  };
  const [alice, bob] = [await open("@alice"), await open("@bob")];
  return { path, home: `${url}/console${path}`, alice, bob, pay, available };
}
