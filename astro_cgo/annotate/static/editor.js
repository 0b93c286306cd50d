// What the pointer does with each tool, and the edits that keys and buttons make to the selection.

import * as shapes from "./shapes.js";

const SLACK = 5, DRAG = 3; // in screen pixels: how near counts as on, and how far a click may move
const CLOSE_ZOOM = 6;

export class Editor extends EventTarget {
  tool = "select";
  selected = null;
  #draft = null; // the shape under the pointer
  #corners = [];
  #gesture = null;

  constructor(labels, view) {
    super();
    Object.assign(this, { labels, view });
    labels.addEventListener("change", ({ detail }) => detail && this.#show(true));
  }

  get item() {
    return this.labels.items.get(this.selected);
  }

  #show(anew = false) {
    this.view.highlight = this.#draft ?? this.item?.shape;
    this.view.refresh(anew);
    this.dispatchEvent(new Event("change"));
  }

  setTool(tool) {
    this.tool = tool;
    this.select(tool === "select" ? this.selected : null);
  }

  select(id) {
    [this.selected, this.#draft, this.#corners, this.#gesture] = [id, null, [], null];
    this.#show();
  }

  edit(changes) {
    const { item } = this;
    if (!item || (item.kind === "checked" && changes.kind)) return;
    const after = { ...item, ...changes };
    if (JSON.stringify(after) !== JSON.stringify(item)) this.labels.change(this.selected, after);
  }

  transform(how) {
    if (this.item) this.edit({ shape: shapes.transformed(this.item.shape, how) });
  }

  remove() {
    if (this.item) this.labels.change(this.selected, null);
  }

  #add(shape, kind = "unclassified") {
    this.select(this.labels.change(null, { shape, kind, note: "" }));
  }

  check(x0, y0, x1, y1) {
    const { width, height } = this.view.setup, within = (value, size) => Math.min(Math.max(value, -0.5), size - 0.5);
    [x0, y0, x1, y1] = [within(x0, width), within(y0, height), within(x1, width), within(y1, height)];
    if (x0 !== x1 && y0 !== y1) this.#add(shapes.rectangle(x0, y0, x1, y1), "checked");
    else this.select(null);
  }

  closePolygon() {
    if (this.#corners.length >= 3) this.#add(shapes.polygon([this.#corners.flat()]));
  }

  /** Go to the source that is `step` places on from the selected one. */
  visit(step) {
    const ids = [...this.labels.items].filter(([, item]) => item.kind !== "checked").map(([id]) => id);
    if (!ids.length) return;
    const index = ids.indexOf(this.selected);
    this.select(ids.at(index < 0 ? Math.min(step, 0) : (index + step) % ids.length));
    const { shape } = this.item, fitting = (0.8 * Math.min(...this.view.size)) / shapes.size(shape);
    this.view.moveTo(...shapes.centre(shape), Math.min(Math.max(this.view.zoom, CLOSE_ZOOM), fitting));
  }

  /** The smallest source at a place, or a checked area whose edge is there. */
  #find(x, y) {
    let best = null, least = Infinity;
    for (const [id, { shape, kind }] of this.labels.items) {
      const touched = shapes.touches(shape, x, y, SLACK / this.view.zoom, kind !== "checked");
      if (touched && shapes.size(shape) < least) [best, least] = [id, shapes.size(shape)];
    }
    return best;
  }

  #near([x, y], place) {
    return Math.hypot(x - place[0], y - place[1]) * this.view.zoom < SLACK + 1;
  }

  /** Begin a gesture, which says what a drag, its end, and a click do. Only the selection can be dragged. */
  press(left, top, button) {
    const start = this.view.toImage(left, top), [x, y] = start;
    const pan = ([px, py]) => this.view.moveTo(this.view.x + x - px, this.view.y + y - py);
    const begin = {
      select: this.#selecting, ellipse: this.#circling, polygon: this.#cornering, checked: this.#checking,
    };
    this.#gesture = { left, top, drag: pan, ...(button === 0 && begin[this.tool].call(this, start)) };
  }

  #selecting([x, y]) {
    const { item, selected } = this, found = this.#find(x, y), click = () => this.select(found);
    if (!item) return { click };
    const tiny = shapes.size(item.shape) * this.view.zoom < 4 * SLACK;
    const handle = tiny ? -1 : shapes.handles(item.shape).findIndex((place) => this.#near(place, [x, y]));
    if (handle < 0 && found !== selected) return { click };
    return {
      drag: ([px, py]) => {
        const moved = () => shapes.transformed(item.shape, { dx: px - x, dy: py - y });
        this.#draft = handle < 0 ? moved() : shapes.withHandleAt(item.shape, handle, px, py);
      },
      drop: () => {
        this.labels.change(selected, { ...item, shape: this.#draft }, item);
        this.select(selected);
      },
    };
  }

  #circling([x, y]) {
    const circle = (radius) => shapes.ellipse(x, y, radius, radius, 0);
    return {
      drag: ([px, py]) => (this.#draft = circle(Math.hypot(px - x, py - y))),
      drop: () => this.#add(this.#draft),
      click: () => this.#add(circle(this.view.setup.fwhm)),
    };
  }

  #cornering(place) {
    return {
      click: () => {
        const ends = [this.#corners[0], this.#corners.at(-1)];
        if (this.#corners.length && ends.some((end) => this.#near(end, place))) return this.closePolygon();
        this.selected = null;
        this.#corners.push(place);
        this.#draft = shapes.polygon([this.#corners.flat()]);
      },
    };
  }

  #checking(start) {
    return {
      drag: (place) => (this.#draft = shapes.rectangle(...start, ...place)),
      drop: () => this.check(...shapes.bounds(this.#draft)),
    };
  }

  move(left, top) {
    const gesture = this.#gesture, place = this.view.toImage(left, top);
    if (gesture) {
      gesture.dragged ||= Math.hypot(left - gesture.left, top - gesture.top) > DRAG;
      if (gesture.dragged) gesture.drag(place);
    } else if (this.#corners.length) {
      this.#draft = shapes.polygon([[...this.#corners, place].flat()]);
    } else return;
    this.view.highlight = this.#draft ?? this.item?.shape;
    this.view.refresh();
  }

  release() {
    const gesture = this.#gesture;
    this.#gesture = null;
    (gesture?.dragged ? gesture.drop : gesture?.click)?.();
    this.#show();
  }
}
