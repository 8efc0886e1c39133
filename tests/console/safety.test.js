// The console does only what its viewer may do, and only when its viewer asks.

import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { test } from "node:test";
import { press, says, signIn, submit } from "./person.js";
import { neighbour, start } from "./site.js";

const MARKUP = `"><img src=x><script>document.title="ran"</script>`;

/** A ledger in which everything is named with markup. @param {import("./site.js").Site} site */
async function ledgerOf({ api }) {
  const organization = await api("/organizations", { legalName: MARKUP, legalDocument: "1" });
  const ledgers = `/organizations/${organization.id}/ledgers`;
  const ledger = `${ledgers}/${(await api(ledgers, { name: MARKUP })).id}`;
  await api(`${ledger}/assets`, { name: MARKUP, type: "currency", code: "USD" });
  const metadata = { [MARKUP]: MARKUP };
  await api(`${ledger}/accounts`, { alias: "@a", name: MARKUP, type: MARKUP, assetCode: "USD", metadata });
  const send = { asset: "USD", value: "1", distribute: { to: [{ accountAlias: "@a", remaining: "remaining" }] } };
  await api(`${ledger}/transactions/inflow`, { description: MARKUP, metadata, send });
  return ledger;
}

for (const hasAuthentication of [false, true]) {
  test(`names are text and foreign forms do nothing, ${hasAuthentication ? "with" : "without"} a token`, async (t) => {
    const site = await start(hasAuthentication);
    t.after(site.stop);
    const [ledger, page] = await Promise.all([ledgerOf(site), site.tab()]);
    const home = `${site.url}/console${ledger}`;
    const response = await page.goto(`${home}?q=${encodeURIComponent(MARKUP)}`);
    assert.match(response?.headers()["content-security-policy"] ?? "", /^default-src 'none'(?!.*unsafe)/);
    if (site.credentials) await signIn(page, site.credentials);
    for (const link of ["@a", MARKUP, "Transactions", "Trial balance"]) {
      assert.equal(await page.locator("body script, img[src=x]").count(), 0);
      const within = link === MARKUP ? page.locator("main") : page;
      await Promise.all([page.waitForEvent("load"), within.getByRole("link", { name: link, exact: true }).click()]);
      assert.ok((await page.locator("main").innerText()).includes(MARKUP), link);
    }

    // Another port is the same site to a cookie, so the browser sends the token along.
    const action = `${home}/transfer/preview?from=@external/USD&to=@a&amount=5`;
    const form = `<form method="post" action="${action}"><button>Go</button></form>`;
    await page.goto(await neighbour((_, reply) => reply.setHeader("Content-Type", "text/html").end(form)));
    await press(page, "Go");
    await says(page, /sent from another site/);
    const headers = { Origin: "http://127.0.0.1:1", Cookie: `partida_token=${site.token}` };
    assert.equal((await fetch(action, { method: "POST", headers })).status, 403);
    assert.equal((await site.api(`${ledger}/accounts/alias/@a/balances`)).items[0].available, "1");

    const [foreign] = await once(get(home, { headers: { Host: "ledger.example" } }), "response");
    assert.equal(foreign.resume().statusCode, hasAuthentication ? 303 : 403);
    assert.deepEqual(site.complaints, []);
  });
}

test("a session has the rights of its credentials, and ends with them", async (t) => {
  const site = await start(true);
  t.after(site.stop);
  const [ledger, page] = await Promise.all([ledgerOf(site), site.tab()]);
  const transfer = `${site.url}/console${ledger}/transfer`;
  const tenant = async (/** @type {string} */ words) =>
    JSON.parse(await site.run("tenant", ...words.split(" "), "--json"));
  const reader = await tenant("client create acme --scope *:read");

  await page.goto(transfer);
  await signIn(page, { ...reader, clientSecret: "wrong" });
  await says(page, /Invalid Client/);
  await signIn(page, reader);
  assert.ok(page.url().startsWith(transfer));
  const session = async () => (await page.context().cookies()).find(({ name }) => name === "partida_token");
  const cookie = (await session()) ?? assert.fail("there is no session");
  assert.deepEqual([cookie.httpOnly, cookie.sameSite, cookie.path], [true, "Strict", "/console"]);
  await submit(page, { From: "@external/USD", To: "@a", Amount: "1" }, "Preview");
  await says(page, /needs the scope “transactions:write”/);

  await press(page, "Sign out");
  assert.equal(await session(), undefined);
  await page.goto(`${site.url}/console/sign-in?next=//127.0.0.1:1/console`);
  await signIn(page, await tenant("create other"));
  await says(page, /No organizations yet/);
  assert.equal((await page.goto(transfer))?.status(), 404);

  await page.context().addCookies([{ ...cookie, value: `${cookie.value}x` }]);
  await page.goto(transfer);
  await says(page, /Your session has ended/);
  await submit(page, { "Access token": "a.b.c" }, "Use this token");
  await says(page, /Invalid Token/);
  await submit(page, { "Access token": site.token }, "Use this token");
  assert.ok(page.url().startsWith(transfer));
});
