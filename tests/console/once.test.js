// Each form posts once whatever the browser does, and a second payment that is meant still works.

import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";
import { EXTERNAL, openBooks } from "./books.js";
import { back, control, fill, look, press, says, submit, text, until, valueIn } from "./person.js";
import { launch, start } from "./site.js";

/** @typedef {import("./site.js").Page} Page */

const TRANSFER = { From: EXTERNAL, To: "@bob", Amount: "5" };

/** @type {import("./site.js").Site} */
let site;
/** @type {import("playwright-core").Browser} */
let withoutBackCache;

before(async () => {
  [site, withoutBackCache] = await Promise.all([start(false), launch({ hasBackCache: false })]);
});
after(() => Promise.all([site.stop(), withoutBackCache.close()]));
afterEach(() => assert.deepEqual(site.complaints.splice(0), []));

/** The server acts on the form, but the browser gets no answer. @param {Page} page @param {string} button */
async function pressAndLoseTheAnswer(page, button) {
  const lose = async (/** @type {import("playwright-core").Route} */ route) => {
    const request = route.request();
    await fetch(request.url(), { method: "POST", headers: request.headers(), body: request.postData() });
    await route.abort("connectionreset");
  };
  await page.route("**/console/**", lose, { times: 1 });
  await press(page, button);
  assert.match(page.url(), /^chrome-error:/);
}

for (const hasBackCache of [true, false]) {
  for (const hasScript of [true, false]) {
    const browser = `${hasBackCache ? "with" : "without"} the back cache and ${hasScript ? "with" : "without"} scripts`;

    test(`a transfer posts once after Back and after a lost answer, ${browser}`, async () => {
      const books = await openBooks(site);
      const page = await site.tab({ hasScript, within: hasBackCache ? undefined : withoutBackCache });
      await page.goto(`${books.home}/transfer`);
      await submit(page, TRANSFER, "Preview");
      await press(page, "Post the transfer");
      const posted = page.url();
      await back(page);
      await back(page);
      await submit(page, TRANSFER, "Preview");
      await says(page, /^Already posted .* Amount 5.00 USD/);
      assert.equal(await control(page, "See what was posted").getAttribute("href"), new URL(posted).pathname);
      assert.equal(await books.available("@bob"), "5");

      await press(page, "Transfer");
      await submit(page, TRANSFER, "Preview");
      await pressAndLoseTheAnswer(page, "Post the transfer");
      await back(page);
      await submit(page, TRANSFER, "Preview");
      await says(page, /^Already posted/);
      assert.equal(await books.available("@bob"), "10");
      await page.close();
    });
  }
}

test("a second payment is offered, and posts once too", async () => {
  const [books, page] = await Promise.all([openBooks(site), site.tab()]);
  await page.goto(`${books.home}/transfer`);
  const form = page.url();
  await submit(page, TRANSFER, "Preview");
  const twin = await page.context().newPage();
  await twin.goto(page.url());
  await Promise.all([page.waitForURL(/transactions/), control(page, "Post the transfer").dblclick()]);
  await page.reload();
  await back(page);
  await says(page, /^Already posted/);
  await page.goForward();
  await says(page, /Posted 5.00 USD went from @external\/USD to @bob/);
  assert.equal(await books.available("@bob"), "5");

  // The other tab still has the preview from before.
  await press(twin, "Change it");
  await press(twin, "Preview");
  await says(twin, /^Already posted/);
  await look(twin, "already-posted");
  await press(twin, "Preview a second payment");
  await says(twin, /Nothing is posted yet.* @bob Credit 5.00 5.00 10.00/);
  await page.goto(twin.url());
  await press(twin, "Post the transfer");
  await press(page, "Post the transfer");
  await says(page, /^Already posted/);
  await back(twin);
  await back(twin);
  await press(twin, "Preview a second payment");
  await says(twin, /^Already posted/);
  assert.equal(await books.available("@bob"), "10");

  await page.goto(form);
  await submit(page, { ...TRANSFER, Amount: "7" }, "Preview");
  await says(page, /^Already posted .* What you have entered now is not posted/);
  await press(page, "Preview a second payment");
  await press(page, "Post the transfer");
  assert.equal(await books.available("@bob"), "17");
});

test("a hold is settled once, and its page says what the ledger has", async () => {
  const [books, page] = await Promise.all([openBooks(site), site.tab({ hasScript: false })]);
  await books.pay(EXTERNAL, "@alice", "100");
  const hold = `${books.home}/${await books.pay("@alice", "@bob", "40", { pending: true })}`;
  const twin = await page.context().newPage();
  await Promise.all([page, twin].map((tab) => tab.goto(`${hold}?done=1`)));
  await says(page, /On hold Nothing was captured so far/);
  assert.doesNotMatch(await text(page), /Done/);

  await submit(page, { "Amount to capture": "10" }, "Capture");
  await says(page, /Posted 10.00 USD went from @alice to @bob/);
  await submit(twin, { "Amount to capture": "10" }, "Capture");
  await says(twin, /Already settled .* 10.00 USD went from @alice to @bob/);
  await look(twin, "already-settled");
  assert.deepEqual([await books.available("@alice"), await books.available("@bob")], ["90", "10"]);
});

test("a page from the back cache is read again", async () => {
  const [books, page] = await Promise.all([openBooks(site), site.tab()]);
  await books.pay(EXTERNAL, "@alice", "100");
  const hold = await books.pay("@alice", "@bob", "40", { pending: true });
  await page.goto(`${books.home}/${hold}`);
  // This address is outside the console, so nothing tells the browser to drop the page.
  await page.goto(`${site.url}/version`);
  await site.api(`${books.path}/${hold}/cancel`, {});
  await back(page);
  await until("it is fresh", async () => /Cancelled Nothing was paid/.test(await text(page).catch(() => "")));
});

test("an organization, a ledger, an asset and an account are each created once", async () => {
  const page = await site.tab({ hasScript: false, within: withoutBackCache });
  const count = async (/** @type {string} */ list) => (await site.api(list)).items.length;
  const here = () => page.url().replace(`${site.url}/console`, "");
  /** @type {(fields: Record<string, string>, button: string, answer: RegExp) => Promise<void>} */
  const createTwice = async (fields, button, answer) => {
    await submit(page, fields, button);
    const created = page.url();
    await back(page);
    for (const [label, value] of Object.entries(fields)) assert.equal(await valueIn(page, label), value);
    await press(page, button);
    await says(page, answer);
    await page.goto(created);
  };

  await page.goto(`${site.url}/console`);
  await createTwice({ "Legal name": "Once", "Registration number": "42" }, "Create organization", /^Already created/);
  assert.equal(await count("/organizations?legal_document=42"), 1);
  const organization = here();
  await createTwice({ Name: "Main" }, "Create ledger", /No second one was made/);
  assert.equal(await count(`${organization}/ledgers`), 1);
  const ledger = here();
  await press(page, "New asset");
  await createTwice({ Code: "EUR", Name: "Euro" }, "Create asset", /No second one was made/);
  await press(page, "New account");
  // Without an alias, nothing would tell a second account from the first.
  await submit(page, { Alias: " ", Type: "cash" }, "Create account");
  await says(page, /Enter the alias/);
  await page.goto(page.url());
  await createTwice({ Alias: "@till", Type: "cash" }, "Create account", /No second one was made/);
  assert.equal(await count(`${ledger}/accounts?type=cash`), 1);

  // A double click without scripts sends the form again before the first is answered.
  await page.goto(`${site.url}/console`);
  await fill(page, { "Legal name": "Once more", "Registration number": "43" });
  await Promise.all([page.waitForEvent("load"), control(page, "Create organization").dblclick()]);
  const form = { method: "POST", headers: { Origin: site.url }, body: "name=Once&document=43" };
  await Promise.all(Array.from({ length: 8 }, () => fetch(`${site.url}/console`, form)));
  assert.equal(await count("/organizations?legal_document=43"), 2);
});
