// A server of the tests' own, and browser tabs on its console.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {{clientId: string, clientSecret: string}} Credentials */
/** @typedef {Awaited<ReturnType<typeof start>>} Site */

const BINARY = process.env.PARTIDA_BIN ?? "partida";
const PATIENCE_MS = 30_000;
const SCREENS = { wide: { width: 1280, height: 800 }, narrow: { width: 375, height: 720 } };

/** @param {boolean} hasAuthentication */
export async function start(hasAuthentication) {
  const cwd = await mkdtemp(join(tmpdir(), "partida-console-"));
  const env = {
    SERVER_ADDRESS: "127.0.0.1:0",
    MULTI_TENANT_ENABLED: String(hasAuthentication),
    WEBHOOK_ALLOWED_NETWORKS: "127.0.0.0/8",
    LOG_LEVEL: "error",
  };
  const run = async (/** @type {string[]} */ ...words) =>
    (await promisify(execFile)(BINARY, words, { cwd, env })).stdout;
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  const server = spawn(BINARY, { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(server, "exit");
  const stop = async () => {
    server.kill("SIGKILL");
    await Promise.all([exited, browser.close()]);
    await rm(cwd, { recursive: true });
  };

  let url = "";
  for await (const line of createInterface(server.stdout)) {
    url = line.match(/listening on (\S+)/)?.[1] ?? "";
    if (url) break;
  }
  if (!url) await stop().then(() => assert.fail("the server did not start"));

  let token = "";
  /** @type {(path: string, body?: object) => Promise<any>} */
  const api = async (path, body) => {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
    const response = await fetch(`${url}/v1${path}`, { method: body && "POST", headers, body: JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${path}: ${text}`);
    return JSON.parse(text);
  };
  /** @type {Credentials | undefined} */
  const credentials = hasAuthentication ? JSON.parse(await run("tenant", "create", "acme", "--json")) : undefined;
  if (credentials) {
    const { clientId, clientSecret } = credentials;
    const login = { grantType: "client_credentials", clientId, clientSecret };
    token = (await api("/login/oauth/access_token", login)).accessToken;
  }

  /** What the content security policy blocked, and what scripts threw. @type {string[]} */
  const complaints = [];
  const tab = async () => {
    const page = await browser.newPage({ viewport: SCREENS.wide });
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => complaints.push(error.message));
    page.on("console", (message) => message.text().includes("Security Policy") && complaints.push(message.text()));
    page.on("request", (request) => /^http:\/\/127\.0\.0\.1:/.test(request.url()) || complaints.push(request.url()));
    return page;
  };
  const demo = async () => (await run("demo", "--url", url, "--token", token)).trim().split(" ").at(-1) ?? "";
  return { url, token, credentials, complaints, api, run, demo, tab, stop };
}

/** Another web server on this machine. @param {import("node:http").RequestListener} listener */
export async function neighbour(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/`;
}

/** Presses a button or a link, and waits for the page that it leads to. @param {Page} page @param {string} name */
export async function press(page, name) {
  const named = { name, exact: true };
  const control = page.getByRole("button", named).or(page.getByRole("link", named)).first();
  await Promise.all([page.waitForEvent("load"), control.click()]);
}

/** @param {Page} page @param {Record<string, string>} fields by their labels @param {string} button */
export async function submit(page, fields, button) {
  for (const [label, value] of Object.entries(fields)) {
    const field = page.getByLabel(label, { exact: true });
    if (await field.evaluate((element) => element.tagName === "SELECT")) await field.selectOption({ label: value });
    else await field.fill(value);
  }
  await press(page, button);
}

/** @param {Page} page @param {Credentials} credentials */
export function signIn(page, { clientId, clientSecret }) {
  return submit(page, { "Client id": clientId, "Client secret": clientSecret }, "Sign in");
}

/** Asserts what the page says, with each run of white space as one space. @param {Page} page @param {RegExp} words */
export async function says(page, words) {
  assert.match((await page.locator("main").innerText()).replace(/\s+/g, " "), words);
}

/** @param {string} what @param {() => Promise<boolean>} condition */
export async function until(what, condition) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await condition()); await setTimeout(50)) {
    assert.ok(Date.now() < deadline, `timed out waiting until ${what}`);
  }
}

/** Asserts that a view fits both screens, and saves it if asked to. @param {Page} page @param {string} name */
export async function look(page, name) {
  for (const screen of /** @type {const} */ (["narrow", "wide"])) {
    await page.setViewportSize(SCREENS[screen]);
    const folder = process.env.SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${screen}.png`), fullPage: true });
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    assert.ok(width <= SCREENS[screen].width, `${name} is too wide for a ${screen} screen`);
  }
}
