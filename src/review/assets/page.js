// What every page of the review has: one key for each link and button that shows one.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} within
 * @returns {T[]}
 */
export function all(selector, kind, within = document) {
  return [...within.querySelectorAll(selector)].flatMap((element) =>
    element instanceof kind ? [element] : [],
  );
}

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} within
 */
export function one(selector, kind, within = document) {
  const [element] = all(selector, kind, within);
  if (element) return element;
  throw new Error(`the page has no ${selector}`);
}

/** The element around an event's target that matches. @param {Event} event @param {string} selector */
export function around(event, selector) {
  const element = event.target instanceof Element && event.target.closest(selector);
  return element instanceof HTMLElement ? element : null;
}

/** The keys that belong to no link or button. @type {Map<string, () => void>} */
export const keys = new Map();

document.addEventListener("keydown", (event) => {
  const field = around(event, "input, textarea, select");
  if (event.key === "Escape") field?.blur();
  const isChord =
    (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (field || isChord || document.querySelector("dialog[open]")) return;
  const [pressed] = all(`[data-press="${CSS.escape(event.key)}"]`, HTMLElement);
  const action = pressed ? () => pressed.click() : keys.get(event.key);
  if (action) event.preventDefault();
  action?.();
});
