// What a page says of a form is true, also when the session has ended or may only write.

import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { after, afterEach, before, test } from "node:test";
import { EXTERNAL, openBooks } from "./books.js";
import { look, press, says, signIn, submit, text, until, valueIn } from "./person.js";
import { neighbour, start } from "./site.js";

/** @typedef {import("./site.js").Page} Page */

/** The key of an identity provider, whose tokens last as long as a test likes. */
const { privateKey, publicKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });

/** @type {import("./site.js").Site} */
let site;
/** @type {import("./site.js").Credentials} */
let credentials;

before(async () => {
  const keys = [{ ...publicKey.export({ format: "jwk" }), kid: "1", alg: "ES256" }];
  const provider = await neighbour((_, response) => response.end(JSON.stringify({ keys })));
  site = await start(true, { AUTH_JWKS_URL: provider, AUTH_ISSUER: "provider", AUTH_AUDIENCE: "ledger" });
  credentials = site.credentials ?? assert.fail("there is no tenant");
});
after(() => site.stop());
afterEach(() => assert.deepEqual(site.complaints.splice(0), []));

/** @param {string} scope @param {number} seconds */
function token(scope, seconds) {
  const exp = Math.floor(Date.now() / 1000) + seconds;
  const claims = { iss: "provider", aud: "ledger", exp, tenantId: credentials.tenantId, scope };
  const encode = (/** @type {object} */ part) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const signed = `${encode({ alg: "ES256", kid: "1" })}.${encode(claims)}`;
  const signature = sign("sha256", Buffer.from(signed), { key: privateKey, dsaEncoding: "ieee-p1363" });
  return `${signed}.${signature.toString("base64url")}`;
}

/** @param {Page} page @param {string} value */
function holdToken(page, value) {
  return page.context().addCookies([{ name: "partida_token", value, domain: "127.0.0.1", path: "/console" }]);
}

/** Leaves the tab with a token whose time has run out. @param {Page} page */
async function outlastSession(page) {
  const short = token("*:read *:write", 0);
  const answer = await fetch(`${site.url}/v1/organizations`, { headers: { Authorization: `Bearer ${short}` } });
  assert.match(await answer.text(), /it has expired/);
  await holdToken(page, short);
}

/** @param {string} address @param {string} scope */
async function visit(address, scope = "*:read *:write") {
  const page = await site.tab();
  await page.goto(address);
  await submit(page, { "Access token": token(scope, 3600) }, "Use this token");
  return page;
}

test("a hold or a capture after the session's end does nothing, says so, and keeps what was typed", async () => {
  const books = await openBooks(site);
  await books.pay(EXTERNAL, "@alice", "100");
  const page = await visit(`${books.home}/transfer`);
  const hold = { From: "@alice", To: "@bob", Amount: "40", When: "Hold the funds, and settle later" };
  await submit(page, hold, "Preview");
  await outlastSession(page);
  await press(page, "Place the hold");
  await says(page, /Nothing was posted Your session has ended/);
  await signIn(page, credentials);
  await says(page, /Nothing is posted yet.* Amount 40.00 USD From @alice To @bob/);
  assert.equal(await books.available("@alice"), "100");
  await press(page, "Place the hold");

  await outlastSession(page);
  await submit(page, { "Amount to capture": "30" }, "Capture");
  await says(page, /Nothing was captured Your session has ended/);
  await look(page, "session-ended");
  await signIn(page, { ...credentials, clientSecret: "wrong" });
  await signIn(page, credentials);
  await says(page, /On hold Nothing was captured so far/);
  assert.equal(await valueIn(page, "Amount to capture"), "30");
  assert.equal(await books.available("@bob"), "0");
  await press(page, "Capture");
  await says(page, /Posted 30.00 USD went from @alice to @bob/);

  await page.goto(`${books.home}/${books.alice}`);
  await says(page, /Hold 40.00 −40.00 60.00 .* Debit 30.00 0.00 60.00 .* Release 10.00 \+10.00 70.00/);
  await look(page, "captured-hold");
});

test("a new account or a replay after the session's end does nothing, and says so", async () => {
  const books = await openBooks(site);
  const url = await neighbour((_, response) => response.writeHead(500).end());
  await site.api("/webhooks", { url, eventTypes: ["account.created"] });
  const page = await visit(`${books.home}/accounts/new`);
  await outlastSession(page);
  await submit(page, { Alias: "@till", Name: "Till & co", Type: "cash" }, "Create account");
  await says(page, /Nothing was created/);
  await signIn(page, credentials);
  assert.equal(await valueIn(page, "Name"), "Till & co");
  await press(page, "Create account");
  await says(page, /^Till & co @till/);

  await until("the delivery fails", async () => {
    await page.goto(`${books.home}/deliveries`);
    return /Failing/.test(await text(page));
  });
  await press(page, "Replay");
  await outlastSession(page);
  await press(page, "Replay");
  await says(page, /Nothing was replayed/);
  await signIn(page, credentials);
  await says(page, /^Deliveries .* Failing/);
  assert.doesNotMatch(await text(page), /Replay started/);
});

test("a client that may only write gets a true confirmation", async () => {
  const books = await openBooks(site);
  const page = await visit(`${books.home}/transfer`, "transactions:write");
  await submit(page, { From: EXTERNAL, To: "@bob", Amount: "5", Asset: "USD" }, "Preview");
  await press(page, "Post the transfer");
  const [posted] = (await site.api(`${books.path}/transactions`)).items;
  await says(page, new RegExp(`Posted 5.00 USD went from @external/USD to @bob. Transaction ${posted.id}`));
  await look(page, "confirmation");
  await page.reload();
  await says(page, /^Already posted/);
  assert.equal(await books.available("@bob"), "5");

  await holdToken(page, token("transactions:write accounts:read assets:write", 3600));
  await page.goto(`${books.home}/transfer`);
  await submit(page, { From: "@bob", To: "@alice", Amount: "2" }, "Preview");
  await press(page, "Post the transfer");
  await says(page, /Posted 2.00 USD went from @bob to @alice/);

  await holdToken(page, token("assets:write", 3600));
  await page.goto(`${books.home}/assets/new`);
  await submit(page, { Code: "EUR", Name: "Euro" }, "Create asset");
  await says(page, /The asset “EUR” was created/);
});
