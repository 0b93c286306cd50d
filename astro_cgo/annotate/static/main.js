// Builds the page, and binds its controls and keys. Users' text is only ever set as text.

import { Editor } from "./editor.js";
import { Labels, ask } from "./labels.js";
import { Tiles } from "./tiles.js";
import { View } from "./view.js";

const $ = (selector, root = document) => root.querySelector(selector);
const all = (selector) => document.querySelectorAll(selector);
const TYPING = 400; // milliseconds after which a note is saved

const setup = await (await ask("/setup")).json();
const labels = new Labels(setup.identity), view = new View(setup, labels.items), editor = new Editor(labels, view);

function addPane({ title, views }, index) {
  const section = $("section", $("#pane").content).cloneNode(true), canvas = $("canvas", section);
  const tiles = new Tiles(setup, index, () => view.refresh()), choice = $(".view", section);
  $(".title", section).textContent = $(".title", section).title = title;
  choice.append(...views.map((name) => new Option(name)));
  const update = () => {
    const [black, white, soft] = [".black", ".white", ".soft"].map((name) => $(name, section).valueAsNumber);
    tiles.view = choice.selectedIndex;
    tiles.setStretch(black, 10 ** white, 10 ** soft);
    view.refresh();
  };
  section.oninput = update;
  section.onchange = ({ target }) => target.blur();
  canvas.onpointerdown = (event) => {
    document.activeElement.blur();
    canvas.setPointerCapture(event.pointerId);
    editor.press(event.offsetX, event.offsetY, event.button);
  };
  canvas.onpointermove = (event) => {
    editor.move(event.offsetX, event.offsetY);
    const [x, y] = view.toImage(event.offsetX, event.offsetY);
    $("#place").textContent = `x ${x.toFixed(1)}, y ${y.toFixed(1)}`;
  };
  canvas.onpointerup = () => editor.release();
  canvas.onpointercancel = () => editor.select(editor.selected);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    const distance = event.deltaY * (event.deltaMode ? 30 : 1);
    view.zoomAbout(...view.toImage(event.offsetX, event.offsetY), Math.exp(-distance / 400));
  };
  $("main").append(section);
  new ResizeObserver(() => view.refresh()).observe(canvas);
  const nextView = () => {
    choice.selectedIndex = (choice.selectedIndex + 1) % views.length;
    update();
  };
  view.panes.push({ canvas, tiles, nextView });
  update();
}

function showSelection() {
  const { item } = editor;
  for (const button of all("[data-tool]")) button.ariaPressed = button.dataset.tool === editor.tool;
  $("#selection").disabled = !item || Boolean(labels.fault);
  $("#kind").value = item?.kind ?? "";
  $("#kind").disabled = item?.kind === "checked";
  if (document.activeElement !== $("#note")) $("#note").value = item?.note ?? "";
  $("#origin").textContent = item ? `Origin: ${item.origin}` : "";
}

function showState() {
  const areas = [...labels.items.values()].filter((item) => item.kind === "checked").length;
  const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
  $("#count").textContent = `${counted(labels.items.size - areas, "source")}, ${counted(areas, "checked area")}`;
  $("#status").textContent = labels.fault ? "Not saving" : labels.unsent.length || typing ? "Saving" : "Saved";
  $("#alert").textContent = labels.fault || labels.warning;
  $("#alert").hidden = !$("#alert").textContent;
  $("#undo").disabled = !labels.undoable.length;
  $("#redo").disabled = !labels.redoable.length;
  showSelection();
}

let typing = 0;
function saveNote() {
  if (!typing) return;
  clearTimeout(typing);
  typing = 0;
  editor.edit({ note: $("#note").value });
  showState();
}

const nudge = (dx, dy) => ({ shiftKey }) => {
  const step = shiftKey ? 5 : 0.5;
  editor.transform({ dx: dx * step, dy: dy * step });
};
const KEYS = {
  v: () => editor.setTool("select"),
  e: () => editor.setTool("ellipse"),
  p: () => editor.setTool("polygon"),
  c: ({ shiftKey }) => (shiftKey ? editor.check(...view.visible) : editor.setTool("checked")),
  n: ({ shiftKey }) => editor.visit(shiftKey ? -1 : 1),
  f: () => view.fit(),
  b: () => view.panes.forEach((pane) => pane.nextView()),
  h: () => {
    view.outlines = !view.outlines;
    view.refresh();
  },
  1: () => editor.edit({ kind: "star" }),
  2: () => editor.edit({ kind: "galaxy" }),
  3: () => editor.edit({ kind: "artefact" }),
  0: () => editor.edit({ kind: "unclassified" }),
  "+": () => editor.transform({ scale: 1.1 }),
  "=": () => editor.transform({ scale: 1.1 }),
  "-": () => editor.transform({ scale: 1 / 1.1 }),
  "[": () => editor.transform({ turn: 10 }),
  "]": () => editor.transform({ turn: -10 }),
  "?": () => $("#keys").showModal(),
  arrowleft: nudge(-1, 0),
  arrowright: nudge(1, 0),
  arrowup: nudge(0, 1),
  arrowdown: nudge(0, -1),
  delete: () => editor.remove(),
  backspace: () => editor.remove(),
  enter: () => editor.closePolygon(),
  escape: () => editor.select(null),
};
const CONTROL_KEYS = { z: ({ shiftKey }) => (shiftKey ? labels.redo() : labels.undo()), y: labels.redo };

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), control = (event.ctrlKey || event.metaKey) && !event.altKey;
  if (event.target === $("#note") && (key === "enter" || key === "escape")) return event.target.blur();
  const own = event.target.matches("input, select") || (key === "enter" && event.target.matches("button, a"));
  const action = (control ? CONTROL_KEYS : KEYS)[key];
  if (own || !action || $("#keys").open) return;
  event.preventDefault();
  action(event);
});
addEventListener("click", ({ target, detail }) => detail && target.matches("button") && target.blur());
addEventListener("beforeunload", saveNote);

for (const button of all("[data-tool]")) button.onclick = () => editor.setTool(button.dataset.tool);
for (const link of all("[data-suffix]")) {
  link.download = `${setup.name.replace(/\.json$/i, "")}-export.${link.dataset.suffix}`;
}
$("#undo").onclick = labels.undo;
$("#redo").onclick = labels.redo;
$("#fit").onclick = KEYS.f;
$("#help").onclick = KEYS["?"];
$("#delete").onclick = KEYS.delete;
$("#kind").onchange = ({ target }) => {
  editor.edit({ kind: target.value });
  target.blur();
};
$("#note").onblur = saveNote;
$("#note").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(saveNote, TYPING);
  showState();
};

$("#name").textContent = setup.name;
document.title = `${setup.name} - astro_cgo`;
setup.panes.forEach(addPane);
editor.addEventListener("change", showSelection);
labels.addEventListener("change", showState);
view.fit();
await labels.sync();
