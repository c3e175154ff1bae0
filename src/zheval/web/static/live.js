// Keeps an element with [data-live] current, from the page that the attribute names.
const PAUSE_MS = 1000;

async function follow(element) {
  while (element.dataset.live) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    if (document.hidden) continue;
    const response = await fetch(element.dataset.live).catch(() => null);
    const text = await response?.text().catch(() => null);
    if (!text || response.status >= 500) continue; // The server may be starting again.
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById(element.id);
    if (!fresh) return location.reload();
    if (fresh.outerHTML !== element.outerHTML && !element.matches(":active")) {
      element.replaceWith(fresh);
      element = fresh;
    }
  }
}

document.querySelectorAll("[data-live]").forEach(follow);
