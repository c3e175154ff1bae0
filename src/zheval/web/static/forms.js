// Filters that apply at once, confirmations, and one submission for each press.
document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-auto] select")) return;
  for (const name of target.dataset.clears?.split(" ") ?? []) {
    const field = target.form.elements[name];
    if (field) field.disabled = true;
  }
  target.form.requestSubmit();
});

document.addEventListener("input", ({ target }) => {
  const outdated = target.form?.dataset.outdates;
  if (outdated) document.getElementById(outdated)?.remove();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) {
    event.preventDefault();
  } else if (form.method === "post") {
    form.ariaBusy = "true";
  }
});

// The Back button can bring a page back just as it was left.
window.addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
  for (const field of document.querySelectorAll("[data-auto] :disabled")) field.disabled = false;
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});
