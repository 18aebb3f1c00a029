// Sorts and filters the table of students. Without it, the page lists everyone in order of id.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 */
function find(selector, kind) {
  const element = document.querySelector(`#students ${selector}`);
  if (element instanceof kind) return element;
  throw new Error(`the page has no ${selector}`);
}

const body = find("tbody", HTMLTableSectionElement);
const search = find("input", HTMLInputElement);
const choice = find("select", HTMLSelectElement);
const tally = find("output", HTMLOutputElement);
const headings = [...find("thead tr", HTMLTableRowElement).cells];
const collator = new Intl.Collator(undefined, { numeric: true });

/** Unicode gives these letters no accent to take off. @type {Record<string, string>} */
const PLAIN = { ø: "o", ł: "l", đ: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe" };

/** Lets "jose obrien" find "O’Brien, José". @param {string} text */
const wordsOf = (text) =>
  text
    .normalize("NFD")
    .toLowerCase()
    .replace(/[\p{M}'‘’ʼ`´]/gu, "")
    .replace(/./gu, (letter) => PLAIN[letter] ?? letter)
    .match(/[\p{L}\p{N}]+/gu) ?? [];

const students = [...body.rows].map((row) => ({
  row,
  name: wordsOf(row.cells[0].textContent).join(" "),
  words: [...row.cells].slice(1).flatMap((cell) => wordsOf(cell.textContent)),
  tags: (row.dataset.tags ?? "").split(" "),
}));

/** A shorter start of a word would let the name "Ou" find everyone with a wrong "output". */
const MIN_PREFIX = 3;

/** @param {string} word @param {string} typed */
const matches = (word, typed) =>
  typed.length < MIN_PREFIX ? word === typed : word.startsWith(typed);

function filter() {
  const wanted = wordsOf(search.value);
  let shown = 0;
  for (const { row, name, words, tags } of students) {
    const isChosen = choice.value === "" || tags.includes(choice.value);
    const isFound = wanted.every(
      (typed) => name.includes(typed) || words.some((word) => matches(word, typed)),
    );
    row.hidden = !(isChosen && isFound);
    if (!row.hidden) shown += 1;
  }
  tally.value = `${shown} of ${students.length} shown`;
}

/** @type {{column: number, direction: number} | null} */
let order = history.state;

/** The page's entry in the history keeps the order for when the reader comes back. */
const keepOrder = () => history.replaceState(order, "");

/** @param {HTMLTableCellElement} heading @param {number} direction */
function sortBy(heading, direction) {
  order = { column: heading.cellIndex, direction };
  keepOrder();
  const keyed = students.map(({ row }) => {
    const cell = row.cells[heading.cellIndex];
    return { row, text: cell.textContent, value: Number(cell.dataset.value) };
  });
  keyed.sort((left, right) => {
    if (!("numeric" in heading.dataset)) return direction * collator.compare(left.text, right.text);
    // No score is not a low score, so it comes last either way.
    const missing = Number(Number.isNaN(left.value)) - Number(Number.isNaN(right.value));
    return missing || direction * (left.value - right.value) || 0;
  });
  // Taking the rows out one by one is slow in a large class.
  body.replaceChildren();
  body.append(...keyed.map(({ row }) => row));
  for (const other of headings) other.ariaSort = null;
  heading.ariaSort = direction === 1 ? "ascending" : "descending";
}

for (const heading of headings) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () =>
    sortBy(heading, heading.ariaSort === "ascending" ? -1 : 1),
  );
  heading.append(button);
}
for (const button of document.querySelectorAll("button")) {
  const tag = button.dataset.show;
  if (tag === undefined) continue;
  button.hidden = false;
  button.addEventListener("click", () => {
    search.value = "";
    choice.value = tag;
    filter();
    choice.focus({ preventScroll: true });
    choice.scrollIntoView();
  });
}
search.addEventListener("input", filter);
choice.addEventListener("change", filter);
// Going back to the page puts the filters back, without telling them.
window.addEventListener("pageshow", filter);
// A link within the page makes a new entry.
window.addEventListener("hashchange", keepOrder);
if (order) sortBy(headings[order.column], order.direction);
find(".filters", HTMLElement).hidden = false;
filter();
