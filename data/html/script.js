// @ts-check
"use strict";

const table = /** @type {HTMLTableElement} */ (document.getElementById("exits"));
const tip = /** @type {HTMLElement} */ (document.getElementById("tip"));

/**
 * Names go up and figures go down, unless `reversed`. A row without a figure comes last.
 * @param {number} column
 * @param {boolean} reversed
 */
function sortBy(column, reversed) {
  /** @type {(left: HTMLTableRowElement, right: HTMLTableRowElement) => number} */
  const compare = (left, right) => {
    const [first, second] = [left.cells[column], right.cells[column]];
    const sign = reversed ? -1 : 1;
    if (column === 0) return sign * String(first.textContent).localeCompare(String(second.textContent));
    const missing = Number(!first.dataset.value) - Number(!second.dataset.value);
    return missing || sign * (Number(second.dataset.value) - Number(first.dataset.value)) || 0;
  };
  for (const body of Array.from(table.tBodies).sort((left, right) => compare(left.rows[0], right.rows[0]))) {
    table.insertBefore(body, table.tFoot);
    const rest = body.querySelector(".rest");
    const details = Array.from(body.rows).slice(1).filter((row) => row !== rest);
    for (const row of details.sort(compare)) body.insertBefore(row, rest);
  }
}

table.addEventListener("click", (event) => {
  const button = /** @type {Element} */ (event.target).closest("button");
  const heading = button && button.closest("th");
  if (!button || !heading) return;
  const body = button.closest("tbody");
  if (body) {
    button.setAttribute("aria-expanded", String(body.classList.toggle("open")));
    return;
  }
  const usual = heading.cellIndex === 0 ? "ascending" : "descending";
  const reversed = heading.getAttribute("aria-sort") === usual;
  table.querySelectorAll("[aria-sort]").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", (usual === "ascending") !== reversed ? "ascending" : "descending");
  sortBy(heading.cellIndex, reversed);
});

// A <title> serves without scripts, but a browser shows it only after a delay.
document.addEventListener("pointermove", (event) => {
  const shape = event.target instanceof SVGRectElement ? event.target : null;
  const title = shape && shape.querySelector("title");
  if (shape && title) {
    shape.dataset.tip = String(title.textContent);
    title.remove();
  }
  tip.textContent = (shape && shape.dataset.tip) || "";
  tip.hidden = tip.textContent === "";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4))}px`;
});
