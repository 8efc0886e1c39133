// The figures on a page are the ledger's, whole, and for what its fields say.

import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";
import { daysAgo, EXTERNAL, leg, openBooks } from "./books.js";
import { back, download, fill, fits, look, press, says, submit, text, valueIn } from "./person.js";
import { start } from "./site.js";

/** @typedef {import("./site.js").Page} Page */

/** @type {import("./site.js").Site} */
let site;
/** @type {Page} */
let page;

before(async () => {
  site = await start(false);
  page = await site.tab();
});
after(() => site.stop());
afterEach(() => assert.deepEqual(site.complaints.splice(0), []));

const dated = (/** @type {number} */ days, time = "12:00") => ({ transactionDate: `${daysAgo(days)} ${time}:00` });

/** How high the wide chart's line gets above its end, as a share of the chart's height. @param {Page} page */
function riseInChart(page) {
  return page.locator(".chart .for-wide svg").evaluate((svg) => {
    const line = [...svg.querySelectorAll("polyline")].at(-1);
    const tops = Array.from(line?.points ?? [], (point) => point.y);
    return ((tops.at(-1) ?? 0) - Math.min(...tops)) / Number(svg.getAttribute("height"));
  });
}

for (const hasScript of [true, false]) {
  test(`a period's fields, figures and file agree, ${hasScript ? "with" : "without"} scripts`, async () => {
    const [books, page] = await Promise.all([openBooks(site), site.tab({ hasScript })]);
    await books.pay(EXTERNAL, "@alice", "111", dated(20));
    await books.pay(EXTERNAL, "@alice", "222", dated(5));

    for (const { path, label, today, shown } of [
      { path: books.alice, label: "To", today: daysAgo(0), shown: "Closing balance" },
      { path: "trial-balance", label: "At the end of", today: "", shown: "Total" },
    ]) {
      await page.goto(`${books.home}/${path}`);
      await submit(page, { [label]: daysAgo(10) }, "Show");
      await says(page, new RegExp(`${shown} 111.00`));
      await back(page);
      assert.equal(await valueIn(page, label), today);
      await says(page, new RegExp(`${shown} 333.00`));
      assert.match(await download(page), /\b333\b/);

      await fill(page, { [label]: daysAgo(10) });
      const file = await download(page);
      assert.match(file, /\b111\b/);
      assert.doesNotMatch(file, /\b333\b/);
      assert.equal(await valueIn(page, label), daysAgo(10));
      await says(page, new RegExp(`${shown} 111.00`));
    }
  });
}

test("a debt and a named balance show as what they are", async () => {
  const books = await openBooks(site);
  await site.api(`${books.path}/${books.alice}/balances`, { key: "card", settings: { allowOverdraft: true } });
  // With these, the last is on the second page of the API's list.
  const keys = [...Array.from({ length: 20 }, (_, index) => `pot${index}`), "savings"];
  for (const key of keys) await site.api(`${books.path}/${books.bob}/balances`, { key });
  await books.pay(EXTERNAL, "@alice#card", "20");
  await books.pay("@alice#card", "@bob#savings", "70");

  await page.goto(books.home);
  await says(page, /@alice card Overdrawn alice deposit 0.00 USD −50.00 USD/);
  await says(page, /@bob savings bob deposit 0.00 USD 70.00 USD/);
  assert.doesNotMatch(await text(page), /overdraft|pot/);
  await look(page, "overdrawn-list");
  await press(page, "@alice card");
  await says(page, /Overdrawn now −50.00 USD .* Debit 70.00 −70.00 −50.00/);
  assert.doesNotMatch(await text(page), /Available|overdraft/);
  await look(page, "overdrawn-account");

  await press(page, "Transfer from it");
  await submit(page, { To: "@bob", Amount: "10" }, "Preview");
  await says(page, /@alice card Overdrawn Debit 10.00 −50.00 −60.00 0.00 @bob Credit 10.00 0.00 10.00 0.00 Change it/);
  await look(page, "overdrawn-preview");
  await press(page, "Post the transfer");
  await press(page, "@alice card");
  await says(page, /Overdrawn now −60.00 USD/);
  await page.goto(`${books.home}/${books.alice}?balance_key=overdraft`);
  await says(page, /Available now 0.00 USD .* card Overdrawn 0.00 USD −60.00 USD/);

  await page.goto(`${books.home}/trial-balance?by=account`);
  await Promise.all([page.waitForEvent("load"), page.getByRole("row", { name: "savings" }).getByRole("link").click()]);
  assert.equal(await valueIn(page, "Balance"), "savings");
  await says(page, /Available now 70.00 USD .* Closing balance 70.00 USD/);
});

test("a year's chart shows a rise of a week or of an hour", async () => {
  const books = await openBooks(site);
  for (const { alias, path, from, to } of [
    { alias: "@alice", path: books.alice, from: dated(104), to: dated(97) },
    { alias: "@bob", path: books.bob, from: dated(100, "12:00"), to: dated(100, "13:00") },
  ]) {
    await books.pay(EXTERNAL, alias, "100", dated(400));
    await books.pay(EXTERNAL, alias, "50000", from);
    await books.pay(alias, EXTERNAL, "50000", to);
    await page.goto(`${books.home}/${path}?start_date=${daysAgo(365)}`);
    assert.ok((await riseInChart(page)) > 0.6, alias);
    await says(page, /Lowest 100.00 USD Highest 50,100.00 USD/);
    await look(page, `rise-${alias.slice(1)}`);
  }
});

test("a chart of very many operations shows each day's end, or on request every one", async () => {
  const books = await openBooks(site);
  await books.pay(EXTERNAL, "@alice", "50000", dated(10));
  await books.pay("@alice", EXTERNAL, "50000", dated(9));
  const legs = Array.from({ length: 900 }, () => leg("@alice", "1"));
  for (let index = 0; index < 8; index++) {
    const send = { asset: "USD", value: "900", distribute: { to: legs } };
    await site.api(`${books.path}/transactions/inflow`, { send, description: `Takings ${index}` });
  }
  await books.pay(EXTERNAL, "@alice", "90000");
  await books.pay("@alice", EXTERNAL, "90000");

  await page.goto(`${books.home}/${books.alice}`);
  await says(page, /Highest drawn 50,000.00 USD This period is very busy/);
  await page.getByRole("img", { name: /from 0 on .* to 7200 on/ }).waitFor();
  await look(page, "busy-account");
  await press(page, "Draw every operation");
  await says(page, /Highest 97,200.00 USD Open holds/);
});

test("no amount is cut off, on any screen", async () => {
  const books = await openBooks(site);
  const description = "Reimbursement-of-travel-expenses for the third quarter";
  await books.pay(EXTERNAL, "@alice", "702.13", { description });
  for (const amount of ["1234567.89", `${"9".repeat(40)}.${"1".repeat(30)}`]) {
    await books.pay(EXTERNAL, "@alice", amount, { description });
    const hold = await books.pay("@alice", "@bob", amount, { pending: true, description });
    for (const path of ["", books.alice, "transactions", hold, "trial-balance?by=account"]) {
      await page.goto(`${books.home}/${path}`.replace(/\/$/, ""));
      for (const width of [320, 390, 840]) await fits(page, width);
      if (path === books.alice) await look(page, `amounts-${amount.length}`);
    }
  }
});
