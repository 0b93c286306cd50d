// What the panes show: one pan and zoom for all, with y upwards, and the outlines over their pixels.

import { addToPath, bounds, handles, size } from "./shapes.js";

const COLOURS = {
  star: "#ffd84d", galaxy: "#4dd8ff", artefact: "#ff6b6b", unclassified: "#e8e8e8", checked: "#5fe08a",
};
const MANY = 500; // with more outlines than this in view, their picture moves along, and is redrawn at a pause...
const PAUSE = 120; // ...of this many milliseconds
const SPECK = 7; // an outline of fewer screen pixels across is drawn as a dot

export class View {
  x = 0;
  y = 0;
  zoom = 1;
  outlines = true;
  panes = []; // each has a canvas and its tiles
  highlight = null; // the shape that is selected, or being drawn
  #layer = new OffscreenCanvas(1, 1);
  #drawn = null; // the pan, the zoom and the number of outlines in the layer
  #frame = 0;
  #timer = 0;

  constructor(setup, items) {
    Object.assign(this, { setup, items });
  }

  get size() {
    return [this.panes[0].canvas.clientWidth, this.panes[0].canvas.clientHeight];
  }

  /** The image's (x, y) at a place on a pane. */
  toImage(left, top) {
    const [width, height] = this.size;
    return [this.x + (left - width / 2) / this.zoom, this.y - (top - height / 2) / this.zoom];
  }

  get visible() {
    const [width, height] = this.size;
    return [...this.toImage(0, height), ...this.toImage(width, 0)];
  }

  get #fitting() {
    return Math.min(this.size[0] / this.setup.width, this.size[1] / this.setup.height);
  }

  fit() {
    this.moveTo((this.setup.width - 1) / 2, (this.setup.height - 1) / 2, this.#fitting);
  }

  moveTo(x, y, zoom = this.zoom) {
    Object.assign(this, { x, y, zoom });
    this.refresh();
  }

  zoomAbout(x, y, factor) {
    const zoom = Math.min(Math.max(this.zoom * factor, this.#fitting / 2), Math.max(80, this.#fitting));
    const share = this.zoom / zoom;
    this.moveTo(x + (this.x - x) * share, y + (this.y - y) * share, zoom);
  }

  /** Draw at the next frame; `anew` says that the outlines have changed. */
  refresh(anew = false) {
    if (anew) this.#drawn = null;
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#draw();
    });
  }

  #enterImage(context) {
    const { width, height } = context.canvas, scale = this.zoom * devicePixelRatio;
    context.setTransform(scale, 0, 0, -scale, width / 2 - scale * this.x, height / 2 + scale * this.y);
  }

  #draw() {
    const [width, height] = this.size.map((side) => Math.max(Math.round(side * devicePixelRatio), 1));
    for (const canvas of [this.#layer, ...this.panes.map((pane) => pane.canvas)]) {
      if (canvas.width === width && canvas.height === height) continue;
      Object.assign(canvas, { width, height });
      this.#drawn = null;
    }
    const moved = this.#drawn && ["x", "y", "zoom"].some((key) => this.#drawn[key] !== this[key]);
    if (!this.#drawn || (moved && this.#drawn.count < MANY)) this.#drawOutlines();
    else if (moved) {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.refresh(true), PAUSE);
    }
    for (const { canvas, tiles } of this.panes) {
      const context = canvas.getContext("2d", { alpha: false });
      context.resetTransform();
      context.fillRect(0, 0, width, height);
      this.#enterImage(context);
      tiles.draw(context, this.visible, this.zoom * devicePixelRatio);
      if (!this.outlines) continue;
      const { x, y, zoom } = this.#drawn, scale = zoom * devicePixelRatio;
      context.save();
      context.transform(1 / scale, 0, 0, -1 / scale, x, y);
      context.imageSmoothingEnabled = false;
      context.drawImage(this.#layer, -width / 2, -height / 2);
      context.restore();
      if (this.highlight) this.#drawHighlight(context, this.highlight);
    }
  }

  #drawOutlines() {
    const context = this.#layer.getContext("2d"), [left, bottom, right, top] = this.visible, pixel = 1 / this.zoom;
    context.reset();
    this.#enterImage(context);
    let count = 0;
    for (const { shape, kind, origin } of this.items.values()) {
      const [x0, y0, x1, y1] = bounds(shape);
      if (x1 < left || x0 > right || y1 < bottom || y0 > top) continue;
      count++;
      context.fillStyle = context.strokeStyle = COLOURS[kind];
      if (size(shape) < SPECK * pixel) {
        context.fillRect((x0 + x1) / 2 - pixel, (y0 + y1) / 2 - pixel, 2 * pixel, 2 * pixel);
        continue;
      }
      context.beginPath();
      addToPath(context, shape);
      context.lineWidth = (origin === "edited" || origin === "added" ? 2 : 1) * pixel;
      context.stroke();
      if (kind === "checked") {
        context.fillStyle += "14";
        context.fill();
      }
    }
    this.#drawn = { x: this.x, y: this.y, zoom: this.zoom, count };
  }

  #drawHighlight(context, shape) {
    const pixel = 1 / this.zoom;
    context.save();
    context.fillStyle = context.strokeStyle = "#ff5cf0";
    context.lineWidth = 2 * pixel;
    context.stroke(addToPath(new Path2D(), shape));
    for (const [x, y] of handles(shape)) context.fillRect(x - 3 * pixel, y - 3 * pixel, 6 * pixel, 6 * pixel);
    context.restore();
  }
}
