// An element with [data-key] is pressed, or takes the focus, by that key.
const TYPING = "textarea, select, input:not([type=radio])";

document.addEventListener("keydown", (event) => {
  // A held key would otherwise grade replies that nobody has read.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches(TYPING)) {
    if (event.key === "Escape" && !event.isComposing) event.target.blur();
    return;
  }
  // With a Chinese input method on, only the key's place is known.
  const key = event.key === "Process" ? event.code.replace(/^(Key|Digit|Numpad)/, "") : event.key;
  const element = document.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`);
  if (!element) return;
  event.preventDefault();
  if (element.matches(TYPING)) element.focus();
  else element.click();
});
