// The exposure page: the preview of a file, and marking periods on its chart.

import { byId, clearErrors, fill, form, pending, send, showError } from "./form.js";

const chart = byId("chart");
const zones = [byId("near"), byId("far")];
let latest = 0;
let isUnitChosen = false;

async function preview(changed) {
  const turn = ++latest;
  const isFile = changed === byId("files");
  if (isFile) clear();
  if (!byId("files").files.length) return;
  try {
    const found = await send("/readings");
    if (turn !== latest) return;
    if (changed.id !== "on") clearErrors();
    chart.innerHTML = found.html;
    for (const zone of zones) {
      zone.replaceChildren(new Option("None", ""), ...found.columns.map((name) => new Option(name, name)));
      zone.value = found[zone.id];
    }
    byId("columns").hidden = false;
    // Once a concentration is typed, a change of unit would change what it means.
    const isTyped = [...form.querySelectorAll("input:has(+ [data-unit])")].some((input) => input.value);
    if (found.unit && !isTyped && !isUnitChosen) fill(byId("unit"), "value", found.unit);
  } catch (error) {
    if (turn !== latest) return;
    chart.replaceChildren();
    clearErrors();
    showError(error);
  }
}

function clear() {
  chart.replaceChildren();
  byId("columns").hidden = true;
  for (const zone of zones) zone.value = "";
  clearErrors();
}

form.addEventListener("change", ({ target, isTrusted }) => {
  isUnitChosen ||= target.id === "unit" && isTrusted;
  if (target.matches("#files, #on, #columns *, #reading *")) pending.work = preview(target);
  for (const unit of form.querySelectorAll("[data-unit]")) unit.textContent = byId("unit").selectedOptions[0].text;
  byId("radius").disabled = byId("air_speed").disabled = byId("shape").value === "none";
});

async function loadExample() {
  const chosen = new DataTransfer();
  chosen.items.add(new File([await (await fetch("/example.csv")).blob()], "example.csv"));
  fill(byId("files"), "files", chosen.files);
  await pending.work;
}
byId("example").addEventListener("click", () => (pending.work = loadExample()));

chart.addEventListener("pointerdown", (down) => {
  const svg = down.target.closest(".chart");
  if (!svg || down.button) return;
  const box = svg.querySelector(".area").getBoundingClientRect();
  const [left, right] = [svg.dataset.left, svg.dataset.right].map(Number);
  const share = (event) => Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
  const ends = (event) => [share(down), share(event)].sort((a, b) => a - b);
  const digits = Math.max(0, Math.ceil(Math.log10(200 / (right - left))));
  const minutes = (part) => Number((left + part * (right - left)).toFixed(digits));
  const mark = ([start, end]) => {
    svg.querySelector("#dragged").setAttribute("x", `${100 * start}%`);
    svg.querySelector("#dragged").setAttribute("width", `${100 * (end - start)}%`);
  };
  svg.setPointerCapture(down.pointerId);
  svg.onpointermove = (event) => mark(ends(event));
  svg.onpointerup = svg.onpointercancel = (event) => {
    svg.onpointermove = svg.onpointerup = svg.onpointercancel = null;
    const [start, end] = ends(event);
    if (event.type === "pointercancel" || (end - start) * box.width < 4) return mark([0, 0]);
    const periods = [byId("on").value.trim(), `${minutes(start)}-${minutes(end)}`];
    fill(byId("on"), "value", periods.filter(Boolean).join(", "));
  };
});
