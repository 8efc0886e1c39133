// Says that a page is on its way, ignores a second submit meanwhile, and keeps a page fresh after Back. The console
// works without this, and posts each form once without it.

const loading = /** @type {HTMLElement} */ (document.getElementById("loading"));

addEventListener("submit", (event) => {
  // A download leaves the page where it is, so nothing would end the wait.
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

// A page that the browser has kept says what was true when it was left. A form that is being filled in says nothing
// of the ledger, and would lose its text.
addEventListener("pageshow", (event) => {
  if (event.persisted && !document.querySelector("form.fields")) location.reload();
});

// The page has started its download, and need not do so again after Back or a reload.
const address = new URL(location.href);
if (address.searchParams.has("download")) {
  address.searchParams.delete("download");
  history.replaceState(null, "", address);
}

// The viewer has come back to this page, or has stopped the next from loading.
addEventListener("pageshow", () => loading.replaceChildren());
addEventListener("keydown", (event) => {
  if (event.key === "Escape") loading.replaceChildren();
});
