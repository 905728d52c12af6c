// Every page: sends the form, follows its task, and shows the result or the error.
// The server writes and escapes all HTML. The user's own text is only ever set as text.

export const form = document.querySelector("form");
export const byId = (id) => document.getElementById(id);
const result = byId("result");
const files = byId("files");
let running = null;
/** What a submission must wait for. */
export const pending = { work: null };

export async function ask(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw { message: "Midge does not answer, or the file has changed since you chose it. Check that Midge is still running, and choose the file again." };
  }
  const isJson = response.headers.get("Content-Type") === "application/json";
  const answer = isJson ? await response.json() : { message: await response.text() };
  if (!response.ok) throw answer;
  return answer;
}

export async function send(address) {
  const limit = Number(form.dataset.limit);
  if ([...(files?.files ?? [])].reduce((sum, file) => sum + file.size, 0) > limit) {
    throw { field: "files", message: `This page takes at most ${limit / 2 ** 20} MB. Use the command line for more.` };
  }
  return ask(address, { method: "POST", body: new FormData(form) });
}

export function clearErrors() {
  for (const error of form.querySelectorAll(".error")) error.replaceChildren();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
  for (const area of form.querySelectorAll("textarea")) numberLines(area);
}

export function showError({ field, message, line }) {
  const input = field ? byId(field) : null;
  const place = byId(`error-${input ? field : ""}`);
  const [first, ...quoted] = message.split(/\n(?=  )/);
  place.replaceChildren(first);
  if (quoted.length) place.appendChild(document.createElement("samp")).textContent = quoted.join("\n");
  if (input) {
    input.setAttribute("aria-invalid", "true");
    input.closest("details")?.setAttribute("open", "");
    input.focus({ preventScroll: true });
    if (line && input.tagName === "TEXTAREA") goToLine(input, line);
  }
  place.scrollIntoView({ block: "center" });
}

function numberLines(area, marked) {
  const gutter = area.previousElementSibling;
  const numbers = area.value.split("\n").map((_, index) => `${index + 1}\n`);
  const mark = document.createElement("mark");
  mark.textContent = marked;
  if (marked) gutter.replaceChildren(numbers.slice(0, marked - 1).join(""), mark, "\n" + numbers.slice(marked).join(""));
  else gutter.textContent = numbers.join("");
  gutter.scrollTop = area.scrollTop;
}

function goToLine(area, line) {
  const start = area.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  area.setSelectionRange(start, start);
  area.scrollTop = (line - 3) * parseFloat(getComputedStyle(area).lineHeight);
  numberLines(area, line);
}

function setRunning(run, status = "") {
  running = run;
  for (const button of form.querySelectorAll("[type=submit]")) button.disabled = Boolean(run);
  byId("progress").hidden = byId("cancel").hidden = !run;
  byId("progress").removeAttribute("value");
  byId("status").textContent = status;
}

function stop(run) {
  if (run?.task) fetch(run.task, { method: "DELETE", keepalive: true }).catch(() => {});
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const run = {};
  clearErrors();
  setRunning(run, "Working…");
  byId("cancel").focus();
  try {
    await pending.work;
    run.task = (await send(form.action)).task;
    while (running === run) {
      const { share, html } = await ask(run.task);
      if (running !== run) break;
      if (html) {
        setRunning(null, "Done.");
        result.innerHTML = html;
        result.hidden = false;
        result.classList.toggle("changed", Boolean(run.changed));
        result.focus({ preventScroll: true });
        return result.scrollIntoView();
      }
      if (share) byId("progress").value = Math.max(byId("progress").value, share);
    }
    stop(run); // it may have been cancelled before the server had named it
  } catch (error) {
    if (running !== run) return;
    setRunning(null);
    byId("run").focus();
    showError(error);
  }
});

byId("cancel").addEventListener("click", () => {
  stop(running);
  setRunning(null, "Cancelled.");
  byId("run").focus();
});
addEventListener("pagehide", () => stop(running));

form.addEventListener("input", ({ target }) => {
  result.classList.add("changed");
  if (running) running.changed = true;
  if (target.tagName === "TEXTAREA") numberLines(target);
});
for (const area of form.querySelectorAll("textarea")) {
  numberLines(area);
  area.addEventListener("scroll", () => (area.previousElementSibling.scrollTop = area.scrollTop));
}

export function fill(field, property, value) {
  field[property] = value;
  for (const kind of ["input", "change"]) field.dispatchEvent(new Event(kind, { bubbles: true }));
}

byId("example").addEventListener("click", ({ target }) => {
  stop(running);
  setRunning(null);
  form.reset();
  for (const [name, value] of Object.entries(JSON.parse(target.dataset.values))) byId(name).value = value;
  if (files) fill(files, "value", "");
  result.hidden = true;
  clearErrors();
});

if (files) {
  files.addEventListener("change", () => (byId("remove").hidden = !files.files.length));
  byId("remove").addEventListener("click", () => {
    fill(files, "value", "");
    files.focus();
  });
  // A file may be dropped anywhere: otherwise the browser would leave the page to show it.
  for (const kind of ["dragover", "dragleave", "drop"]) {
    addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("dragging", kind === "dragover");
      if (kind === "drop") fill(files, "files", event.dataTransfer.files);
    });
  }
}
