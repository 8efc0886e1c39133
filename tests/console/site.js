// A server of the tests' own, and browser tabs on its console.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { chromium } from "playwright-core";
import { SCREENS, TIMEOUT_MS } from "./person.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {{tenantId: string, clientId: string, clientSecret: string}} Credentials */
/** @typedef {Awaited<ReturnType<typeof start>>} Site */

const BINARY = process.env.PARTIDA_BIN ?? "partida";

/** @param {boolean} hasAuthentication @param {Record<string, string>} settings */
export async function start(hasAuthentication, settings = {}) {
  const cwd = await mkdtemp(join(tmpdir(), "partida-console-"));
  const env = {
    SERVER_ADDRESS: "127.0.0.1:0",
    MULTI_TENANT_ENABLED: String(hasAuthentication),
    WEBHOOK_ALLOWED_NETWORKS: "127.0.0.0/8",
    LOG_LEVEL: "error",
    ...settings,
  };
  const run = async (/** @type {string[]} */ ...words) =>
    (await promisify(execFile)(BINARY, words, { cwd, env })).stdout;
  const browser = await launch({ hasBackCache: true });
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
  const tab = async ({ hasScript = true, within = browser } = {}) => {
    const context = await within.newContext({ viewport: SCREENS.wide, javaScriptEnabled: hasScript });
    const page = await context.newPage();
    page.setDefaultTimeout(TIMEOUT_MS);
    page.on("pageerror", (error) => complaints.push(error.message));
    page.on("console", (message) => message.text().includes("Security Policy") && complaints.push(message.text()));
    page.on("request", (request) => /^http:\/\/127\.0\.0\.1:/.test(request.url()) || complaints.push(request.url()));
    return page;
  };
  const demo = async () => (await run("demo", "--url", url, "--token", token)).trim().split(" ").at(-1) ?? "";
  return { url, token, credentials, complaints, api, run, demo, tab, stop };
}

/** People's browsers have the back/forward cache, which Playwright turns off. @param {{hasBackCache: boolean}} _ */
export function launch({ hasBackCache }) {
  const ignoreDefaultArgs = hasBackCache ? ["--disable-back-forward-cache"] : [];
  return chromium.launch({ executablePath: process.env.CHROMIUM, ignoreDefaultArgs });
}

/** Another web server on this machine. @param {import("node:http").RequestListener} listener */
export async function neighbour(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/`;
}
