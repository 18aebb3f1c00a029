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

/** Lets "jose" find "José". @param {string} text */
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

const students = [...body.rows].map((row) => ({
  row,
  name: folded(row.cells[0].textContent),
  text: folded([...row.cells].map((cell) => cell.textContent).join(" ")),
  tags: (row.dataset.tags ?? "").split(" "),
}));

/** Whether a word of the text starts with this. @param {string} text @param {string} start */
const hasWord = (text, start) =>
  ` ${text}`.replace(/[\s,-]+/g, " ").includes(` ${start.replaceAll("-", " ")}`);

function filter() {
  // A word that is in someone's name is not looked for elsewhere, or "Ou" would find "output".
  const tests = folded(search.value)
    .split(/\s+/)
    .map((word) => ({ word, isName: students.some(({ name }) => name.includes(word)) }));
  let shown = 0;
  for (const { row, name, text, tags } of students) {
    const isChosen = choice.value === "" || tags.includes(choice.value);
    row.hidden = !(
      isChosen &&
      tests.every(({ word, isName }) => (isName ? name.includes(word) : hasWord(text, word)))
    );
    if (!row.hidden) shown += 1;
  }
  tally.value = `${shown} of ${students.length} shown`;
}

/** @param {HTMLTableCellElement} heading @param {number} direction */
function sortBy(heading, direction) {
  // The page's entry in the history keeps the order for when the reader comes back.
  history.replaceState({ column: heading.cellIndex, direction }, "");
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
if (history.state) sortBy(headings[history.state.column], history.state.direction);
find(".filters", HTMLElement).hidden = false;
filter();
