// Says that a page is on its way, and ignores a second submit meanwhile. The console works without this.

const loading = /** @type {HTMLElement} */ (document.getElementById("loading"));

addEventListener("submit", (event) => {
  if (loading.textContent === "Sending…") event.preventDefault();
  const isPost = event.target instanceof HTMLFormElement && event.target.method === "post";
  loading.textContent = isPost || event.defaultPrevented ? "Sending…" : "Loading…";
});

addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a[href^='/']:not([download])");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) loading.textContent = "Loading…";
});

// The viewer has come back to this page, or has stopped the next from loading.
addEventListener("pageshow", () => loading.replaceChildren());
addEventListener("keydown", (event) => event.key === "Escape" && loading.replaceChildren());
