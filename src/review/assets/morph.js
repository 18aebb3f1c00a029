// Makes an element like another by changing only what differs. What stays keeps its focus, its
// scrolling, and a click that has begun on it.

/** The reader folds and unfolds, and a PDF gets its address after it is fetched. */
const OWN_ATTRIBUTES = ["DETAILS open", "IFRAME src"];

/** @param {Element} element */
const identity = (element) => element.id || `${element.tagName}.${element.className}`;

/** @param {Element} live @param {Element} wanted It is used up. */
export function morph(live, wanted) {
  if (live instanceof HTMLOutputElement || live.isEqualNode(wanted)) return;
  for (const name of new Set([...live.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (OWN_ATTRIBUTES.includes(`${live.tagName} ${name}`)) continue;
    if (value === null) live.removeAttribute(name);
    else if (value !== live.getAttribute(name)) live.setAttribute(name, value);
  }

  /** @type {Map<string, Element[]>} */
  const spare = new Map();
  for (const child of live.children)
    spare.set(identity(child), [...(spare.get(identity(child)) ?? []), child]);
  const children = [...wanted.childNodes].map((child) => {
    const kept = child instanceof Element && spare.get(identity(child))?.shift();
    if (kept) morph(kept, child);
    return kept || child;
  });

  const staying = new Set(children);
  for (const child of [...live.childNodes]) if (!staying.has(child)) child.remove();
  let next = live.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else live.insertBefore(child, next);
  }
}
