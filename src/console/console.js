// Shows a loading message, ignores a second submit while the first is in progress, and reloads a stale page after Back.
// The console also works without this script, and still posts each form only once.

const loading = /** @type {HTMLElement} */ (document.getElementById("loading"));

addEventListener("submit", (event) => {
  // The download button does not load a new page, so the loading message would never go away.
  if (event.submitter?.hasAttribute("formaction")) return;
  const isAlreadySending = loading.textContent === "Sending…";
  if (isAlreadySending) event.preventDefault();
  const isPost = event.target instanceof HTMLFormElement && event.target.method === "post";
  loading.textContent = isPost || event.defaultPrevented ? "Sending…" : "Loading…";
});

addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a[href^='/']");
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (link && !opensElsewhere) loading.textContent = "Loading…";
});

// A page from the back/forward cache may show old balances, so it is reloaded. A page with a form to fill in is not,
// because it would lose what was typed.
addEventListener("pageshow", (event) => {
  if (event.persisted && !document.querySelector("form.fields")) location.reload();
});

// The `download` parameter has started a download. Removing it keeps Back or a reload from starting another.
const address = new URL(location.href);
if (address.searchParams.has("download")) {
  address.searchParams.delete("download");
  history.replaceState(null, "", address);
}

// The loading message is cleared when the viewer returns to this page, or stops the next one with Escape.
addEventListener("pageshow", () => loading.replaceChildren());
addEventListener("keydown", (event) => {
  if (event.key === "Escape") loading.replaceChildren();
});
