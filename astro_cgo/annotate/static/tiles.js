// The pixels of one pane: tiles fetched as they come into view, and stretched here, so that the sliders answer at once.

import { ask } from "./labels.js";

const KEPT = 300, AT_ONCE = 3; // tiles in memory, and on their way; more would hold up the saving of a change
const MISSING = 0xff30241e;

export class Tiles {
  view = 0;
  #tiles = new Map();
  #loading = new Set();
  #table = new Uint8Array(65536);
  #stretch = 0;

  constructor(setup, pane, onLoad) {
    Object.assign(this, { setup, pane, onLoad });
    this.coarsest = Math.max(Math.ceil(Math.log2(Math.max(setup.width, setup.height) / setup.tile)), 0);
  }

  /** Set the levels, in sigmas, that are black and white, and that at which the stretch turns logarithmic. */
  setStretch(black, white, softening) {
    const [zero, steps] = this.setup.code, top = Math.asinh(Math.max(white - black, 0.1) / softening);
    for (let code = 0; code < 65536; code++) {
      const level = Math.asinh((Math.sinh((code - zero) / steps) - black) / softening) / top;
      this.#table[code] = 255 * Math.min(Math.max(level, 0), 1);
    }
    this.#stretch++;
  }

  /** Draw on a context that is in image pixels, with `zoom` of its own to each. Coarser tiles fill in for a time. */
  draw(context, [x0, y0, x1, y1], zoom) {
    const { width, height, tile, panes } = this.setup;
    const level = Math.min(Math.max(Math.round(-Math.log2(zoom)), panes[this.pane].finest), this.coarsest);
    const span = tile * 2 ** level;
    const index = (value, size) => Math.floor(Math.min(Math.max(value + 0.5, 0), size - 1e-3) / span);
    this.#get(this.coarsest, 0, 0, true);
    context.save();
    context.beginPath();
    context.rect(-0.5, -0.5, width, height);
    context.clip();
    context.imageSmoothingEnabled = false;
    for (let row = index(y0, height); row <= index(y1, height); row++) {
      for (let column = index(x0, width); column <= index(x1, width); column++) {
        for (let up = 0; level + up <= this.coarsest; up++) {
          const canvas = this.#get(level + up, column >> up, row >> up, up === 0);
          if (!canvas) continue;
          const part = tile / 2 ** up, from = [(column * part) % tile, (row * part) % tile, part, part];
          const seam = 0.6 / zoom;
          context.drawImage(canvas, ...from, column * span - 0.5, row * span - 0.5, span + seam, span + seam);
          break;
        }
      }
    }
    context.restore();
  }

  #get(level, column, row, wanted) {
    const path = `/tile/${this.pane}/${this.view}/${level}/${column}/${row}`, tile = this.#tiles.get(path);
    if (!tile) {
      if (wanted && !this.#loading.has(path) && this.#loading.size < AT_ONCE) this.#load(path);
      return null;
    }
    this.#tiles.delete(path); // the map's order is that of last use
    this.#tiles.set(path, tile);
    if (tile.stretch !== this.#stretch) this.#paint(tile);
    return tile.canvas;
  }

  async #load(path) {
    this.#loading.add(path);
    try {
      const response = await ask(path), side = this.setup.tile;
      if (!response.ok) return;
      const codes = new Uint16Array(await response.arrayBuffer());
      this.#tiles.set(path, { codes, canvas: new OffscreenCanvas(side, side) });
      if (this.#tiles.size > KEPT) this.#tiles.delete(this.#tiles.keys().next().value);
      this.onLoad();
    } catch {
      // The labels say so when the server is gone.
    } finally {
      this.#loading.delete(path);
    }
  }

  #paint(tile) {
    const side = this.setup.tile, count = side * side, { codes } = tile, table = this.#table;
    const image = new ImageData(side, side), pixels = new Uint32Array(image.data.buffer);
    const next = codes.length > count ? count : 0;
    for (let i = 0; i < count; i++) {
      const colour = table[codes[i]] | (table[codes[i + next]] << 8) | (table[codes[i + 2 * next]] << 16);
      pixels[i] = codes[i] ? 0xff000000 | colour : MISSING;
    }
    tile.canvas.getContext("2d").putImageData(image, 0, 0);
    tile.stretch = this.#stretch;
  }
}
