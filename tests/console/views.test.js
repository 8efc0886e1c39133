// What an operator does in the console, view by view.

import assert from "node:assert/strict";
import { after, afterEach, before, describe, test } from "node:test";
import { daysAgo } from "./books.js";
import { download, look, press, says, signIn, submit, until } from "./person.js";
import { neighbour, start } from "./site.js";

describe("the demo ledger", () => {
  /** @type {import("./site.js").Site} */
  let site;
  /** @type {import("./site.js").Page} */
  let page;
  /** The demo ledger's address in the console, and its path in the API. */
  let [home, ledger] = ["", ""];

  const available = async (/** @type {string} */ alias) =>
    (await site.api(`${ledger}/accounts/alias/${alias}/balances`)).items[0].available;

  before(async () => {
    site = await start(true);
    page = await site.tab();
    await page.goto(`${site.url}/console`);
    assert.ok(site.credentials);
    await look(page, "sign-in");
    await signIn(page, site.credentials);
  });
  after(() => site.stop());
  afterEach(() => assert.deepEqual(site.complaints.splice(0), []));

  test("an empty installation leads to a first account", async () => {
    await says(page, /No organizations yet/);
    await look(page, "empty-installation");
    await submit(page, { "Legal name": "Acme", "Registration number": "1" }, "Create organization");
    await submit(page, { Name: "Main" }, "Create ledger");
    await says(page, /No accounts yet/);
    await press(page, "New asset");
    await submit(page, { Code: "XYZ", Name: "Euro" }, "Create asset");
    await says(page, /Unknown Currency/);
    await look(page, "new-asset");
    await submit(page, { Code: "EUR" }, "Create asset");
    await press(page, "New account");
    await look(page, "new-account");
    await submit(page, { Alias: "@till", Name: "Till", Type: "cash" }, "Create account");
    await says(page, /Till @till · cash .* Available now 0.00 EUR .* Nothing moved in this period/);
    await look(page, "empty-account");

    const assets = page.url().replace(/^.*\/console|accounts\/.*/g, "");
    for (const [code, type] of [
      ["JPY", "Currency"],
      ["XAU", "Currency"],
      ["USD", "Other"],
    ]) {
      await page.goto(`${site.url}/console${assets}assets/new`);
      await submit(page, { Code: code, Name: code, Type: type }, "Create asset");
    }
    /** @type {{code: string, scale?: number}[]} */
    const created = (await site.api(`${assets}assets`)).items;
    const scales = Object.fromEntries(created.map(({ code, scale }) => [code, scale]));
    assert.deepEqual(scales, { EUR: 2, JPY: 0, XAU: undefined, USD: undefined });
  });

  test("the demo ledger can be chosen", async () => {
    home = await site.demo();
    ledger = home.replace(`${site.url}/console`, "");
    assert.equal((await site.api(`${ledger}/assets`)).items[0].scale, 2);
    await page.goto(`${site.url}/console`);
    await look(page, "organizations");
    await Promise.all([page.waitForEvent("load"), page.getByText("Demo Marketplace").click()]);
    await look(page, "ledgers");
    await page.getByText("Payments").click();
    await page.waitForURL(home);
    await look(page, "accounts");
  });

  test("an account shows its chart, its holds and its statement", async () => {
    await page.goto(home);
    await submit(page, { "Find an account": "zz" }, "Search");
    await says(page, /No account matches/);
    await submit(page, { "Find an account": "coffee r" }, "Search");
    await press(page, "@seller:coffee");
    const closing = await available("@seller:coffee");
    await page.getByRole("img", { name: new RegExp(`from 0 on .* to ${closing} on`) }).waitFor();
    await says(page, /Open holds .* On hold .* Statement .* Opening balance 0.00 USD .* Weekly payout/);
    await look(page, "account");

    await submit(page, { From: daysAgo(20), To: daysAgo(14) }, "Show");
    const shown = await page.locator("table").last().getByRole("link").allInnerTexts();
    assert.ok(shown.length > 0);
    assert.deepEqual((await download(page)).match(/Order \d+|Weekly payout/g), shown);
  });

  test("a search leads to a transaction's legs and refunds", async () => {
    await page.goto(`${home}/transactions`);
    await look(page, "transactions");
    await press(page, "Next");
    await press(page, "Previous");
    await Promise.all([page.waitForEvent("load"), page.getByText(/^Refund: /).click()]);
    await press(page, "The original transaction");
    await says(page, /Refunded 5.00 USD .* @customer:\d+ Debit .* Refunds .* 5.00 USD Metadata/);
    await look(page, "transaction");

    const filters = [
      [{ Account: "@seller:coffee", Status: "On hold" }, 2],
      [{ "Metadata or id": "order=1001", From: daysAgo(31) }, 1],
      [{ "At least": "250", "At most": "250", Account: "@revenue:fees" }, 0],
    ];
    for (const [fields, count] of /** @type {[Record<string, string>, number][]} */ (filters)) {
      await page.goto(`${home}/transactions`);
      await submit(page, fields, "Search");
      assert.equal(await page.locator("tbody tr").count(), count, JSON.stringify(fields));
    }
    await says(page, /No transaction matches/);
    await submit(page, { "At least": "many" }, "Search");
    assert.match(await page.getByRole("alert").innerText(), /min_amount/);
    await submit(page, { "At least": "", "Metadata or id": "order=" }, "Search");
    await says(page, /neither metadata nor an id/);
  });

  test("a transfer is previewed, and then posted", async () => {
    await site.api(`${ledger}/accounts`, { alias: "@vault", type: "deposit", assetCode: "USD" });
    await page.goto(`${home}/transfer`);
    await submit(page, { From: "@vault", To: "@external/USD", Amount: "9007199254740993.01" }, "Preview");
    await says(page, /Insufficient Funds/);
    await look(page, "transfer");
    await submit(page, { From: "@external/USD", To: "@vault" }, "Preview");
    await says(page, /@vault Credit 9,007,199,254,740,993.01 0.00 9,007,199,254,740,993.01/);
    await look(page, "preview");
    assert.equal(await available("@vault"), "0");

    await press(page, "Post the transfer");
    await says(page, /Posted 9,007,199,254,740,993.01 USD went from @external\/USD to @vault/);
    assert.equal(await available("@vault"), "9007199254740993.01");
  });

  test("a hold is placed by keyboard, and captured in part or cancelled", async () => {
    await site.api(`${ledger}/accounts`, { alias: "@hotel", type: "deposit", assetCode: "USD" });
    const enter = () => Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
    for (const [amount, button, outcome] of /** @type {const} */ ([
      ["30", "Capture", /Amount 30.00 USD Status Posted/],
      ["", "Cancel the hold", /Status Cancelled/],
    ])) {
      await page.goto(`${home}/transfer`);
      await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
      for (const text of ["@vault", "@hotel", "80", "Deposit", "H", ""]) {
        await page.keyboard.press("Tab");
        await page.keyboard.type(text);
      }
      await enter();
      await page.getByText("Place the hold").focus();
      await enter();
      await look(page, "hold");
      await submit(page, { "Amount to capture": amount }, button);
      await says(page, outcome);
      assert.equal(await available("@hotel"), "30");
    }
  });

  test("the trial balance is read as of a date", async () => {
    await page.goto(`${home}/trial-balance`);
    await submit(page, { "At the end of": daysAgo(40) }, "Show");
    await says(page, /Every balance is zero/);
    await submit(page, { "At the end of": daysAgo(10), By: "Account" }, "Show");
    const [total] = (await site.api(`${ledger}/reports/trial-balance?date=${daysAgo(10)}`)).totals;
    const cells = await page.locator("tfoot .money").allInnerTexts();
    assert.deepEqual(
      cells.map((cell) => cell.replace(/,|\.?0* USD/g, "")),
      [total.debit, total.credit],
    );
    await look(page, "trial-balance");
    assert.match(await download(page), /@seller:books/);
  });

  test("a failed delivery is replayed", async () => {
    let status = 500;
    const url = await neighbour((_, response) => response.writeHead(status).end());
    await page.goto(`${home}/deliveries`);
    await says(page, /Nothing is being delivered/);
    const { id } = await site.api("/webhooks", { url, eventTypes: ["account.created"] });
    await site.api(`${ledger}/accounts`, { alias: "@news", type: "deposit", assetCode: "USD" });
    const delivery = async () =>
      (await site.api(`/deliveries?webhook_id=${id}&ledger_id=${ledger.split("/").at(-1)}`)).items[0];
    await until("it fails", async () => (await delivery())?.state === "failing");
    await press(page, "Refresh");
    await says(page, /Failing Attempt \d+: .*500/);
    await look(page, "deliveries");

    status = 204;
    await press(page, "Replay");
    await until("it arrives", async () => (await delivery()).state === "idle");
    await press(page, "Refresh");
    await says(page, /Up to date/);
  });

  test("a wait and a wrong address are explained", async () => {
    await page.goto(home);
    await page.evaluate(() => addEventListener("click", (event) => event.preventDefault()));
    await page.getByText("Trial balance").click();
    assert.equal(await page.getByRole("status").innerText(), "Loading…");
    for (const path of ["nowhere", "accounts/1", "transactions/01900000-0000-7000-8000-00000000dead"]) {
      assert.equal((await page.goto(`${home}/${path}`))?.status(), 404);
      await says(page, /Not Found .* Back to the start/);
    }
    await look(page, "not-found");
  });
});
