// Brings the two sides of a shared passage level with each other.

import { all, around, one } from "./page.js";

const count = Number(one("main", HTMLElement).dataset.passages);
let current = 0;

/** @param {number} passage */
function show(passage) {
  if (passage < 1 || passage > count) return;
  current = passage;
  for (const line of all(".cursor", HTMLElement)) line.classList.remove("cursor");
  for (const pane of all(".pane", HTMLElement)) {
    const lines = all(`[data-passages~="${passage}"]`, HTMLElement, pane);
    for (const line of lines) line.classList.add("cursor");
    lines[0]?.scrollIntoView({ block: "start" });
  }
}

document.addEventListener("click", (event) => {
  const line = around(event, ".shared");
  if (line) show(Number.parseInt(line.dataset.passages ?? "", 10));
  if (around(event, "#next-passage")) show(current + 1);
  if (around(event, "#previous-passage")) show(current - 1);
});
show(1);
