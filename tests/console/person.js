// What a person does in a tab, and what they see there.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

/** @typedef {import("playwright-core").Page} Page */

export const TIMEOUT_MS = 30_000;
export const SCREENS = { wide: { width: 1280, height: 800 }, narrow: { width: 320, height: 720 } };

/** @param {Page} page @param {string} name */
export function control(page, name) {
  const named = { name, exact: true };
  return page.getByRole("button", named).or(page.getByRole("link", named)).first();
}

/** Presses a button or a link, and waits for the page that it leads to. @param {Page} page @param {string} name */
export async function press(page, name) {
  await Promise.all([page.waitForEvent("load"), control(page, name).click()]);
}

/** @param {Page} page @param {Record<string, string>} fields by their labels */
export async function fill(page, fields) {
  for (const [label, value] of Object.entries(fields)) {
    const field = page.getByLabel(label, { exact: true });
    if (await field.evaluate((element) => element.tagName === "SELECT")) await field.selectOption({ label: value });
    else await field.fill(value);
  }
}

/** @param {Page} page @param {Record<string, string>} fields by their labels @param {string} button */
export async function submit(page, fields, button) {
  await fill(page, fields);
  await press(page, button);
}

/** What a field has in it. @param {Page} page @param {string} label */
export function valueIn(page, label) {
  return page.getByLabel(label, { exact: true }).inputValue();
}

/** @param {Page} page @param {{clientId: string, clientSecret: string}} credentials */
export function signIn(page, { clientId, clientSecret }) {
  return submit(page, { "Client id": clientId, "Client secret": clientSecret }, "Sign in");
}

/** The browser's own Back. A page from its cache has no load event to wait for. @param {Page} page */
export async function back(page) {
  await page.goBack({ waitUntil: "commit" });
  await until("the page is back", () => page.evaluate(() => document.readyState === "complete").catch(() => false));
}

/** Presses the button, and returns the file's text. @param {Page} page */
export async function download(page) {
  const [file] = await Promise.all([page.waitForEvent("download"), control(page, "Download CSV").click()]);
  return readFile(await file.path(), "utf8");
}

/** What the page says, with each run of white space as one space. @param {Page} page */
export async function text(page) {
  return (await page.locator("main").innerText()).replace(/\s+/g, " ");
}

/** @param {Page} page @param {RegExp} words */
export async function says(page, words) {
  assert.match(await text(page), words);
}

/** @param {string} what @param {() => Promise<boolean>} condition */
export async function until(what, condition) {
  for (const deadline = Date.now() + TIMEOUT_MS; !(await condition()); await setTimeout(50)) {
    assert.ok(Date.now() < deadline, `timed out waiting until ${what}`);
  }
}

/** Asserts that nothing on the page is cut off at this width. @param {Page} page @param {number} width */
export async function fits(page, width) {
  await page.setViewportSize({ width, height: SCREENS.narrow.height });
  const overflowing = await page.evaluate(() => {
    const boxes = document.querySelectorAll("html, .card, .alert, .table-scroll, td, dd");
    const cut = [...boxes].filter((box) => box.scrollWidth > box.clientWidth + 1);
    return cut.map((box) => box.textContent.slice(0, 100));
  });
  assert.deepEqual(overflowing, [], `${page.url()} at ${width} px`);
}

/** Asserts that a view fits both screens, and saves it if asked to. @param {Page} page @param {string} name */
export async function look(page, name) {
  for (const screen of /** @type {const} */ (["narrow", "wide"])) {
    await fits(page, SCREENS[screen].width);
    const folder = process.env.SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${screen}.png`), fullPage: true });
  }
}
