// Geometry. A shape is {ellipse: [x, y, a, b, degrees]} or {polygon: [[x, y, x, y, ...], ...]}, and is never altered.

const RADIAN = Math.PI / 180, SMALLEST = 0.3;
const round = (value) => Math.round(100 * value) / 100;
const boxes = new WeakMap();

export const ellipse = (x, y, a, b, angle) => ({
  ellipse: [x, y, Math.max(a, SMALLEST), Math.max(b, SMALLEST), angle % 360].map(round),
});
export const polygon = (rings) => ({ polygon: rings.map((ring) => ring.map(round)) });
export const rectangle = (x0, y0, x1, y1) => polygon([[x0, y0, x1, y0, x1, y1, x0, y1]]);
const corners = (ring) => Array.from({ length: ring.length / 2 }, (_, i) => [ring[2 * i], ring[2 * i + 1]]);

/** The least x and y, and the greatest. */
export function bounds(shape) {
  if (!boxes.has(shape)) {
    let box = [Infinity, Infinity, -Infinity, -Infinity];
    if (shape.ellipse) {
      const [x, y, a, b, angle] = shape.ellipse, cos = Math.cos(angle * RADIAN), sin = Math.sin(angle * RADIAN);
      const width = Math.hypot(a * cos, b * sin), height = Math.hypot(a * sin, b * cos);
      box = [x - width, y - height, x + width, y + height];
    }
    for (const [x, y] of (shape.polygon ?? []).flatMap(corners)) {
      box = [Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y)];
    }
    boxes.set(shape, box);
  }
  return boxes.get(shape);
}

export function centre(shape) {
  const [x0, y0, x1, y1] = bounds(shape);
  return [(x0 + x1) / 2, (y0 + y1) / 2];
}

export function size(shape) {
  const [x0, y0, x1, y1] = bounds(shape);
  return Math.hypot(x1 - x0, y1 - y0);
}

export function addToPath(path, shape) {
  if (shape.ellipse) {
    const [x, y, a, b, angle] = shape.ellipse;
    path.moveTo(...handles(shape)[0]);
    path.ellipse(x, y, a, b, angle * RADIAN, 0, 2 * Math.PI);
    return path;
  }
  for (const ring of shape.polygon) {
    path.moveTo(ring[0], ring[1]);
    for (let i = 2; i < ring.length; i += 2) path.lineTo(ring[i], ring[i + 1]);
    path.closePath();
  }
  return path;
}

const scratch = new OffscreenCanvas(1, 1).getContext("2d");

/** Whether a place is within `slack` of a shape's outline or, if it is `filled`, inside it. */
export function touches(shape, x, y, slack, filled) {
  const [x0, y0, x1, y1] = bounds(shape);
  if (x < x0 - slack || y < y0 - slack || x > x1 + slack || y > y1 + slack) return false;
  const path = addToPath(new Path2D(), shape);
  scratch.lineWidth = 2 * slack;
  return (filled && scratch.isPointInPath(path, x, y)) || scratch.isPointInStroke(path, x, y);
}

/** Scale and turn a shape about its centre, and move it. */
export function transformed(shape, { dx = 0, dy = 0, scale = 1, turn = 0 }) {
  if (shape.ellipse) {
    const [x, y, a, b, angle] = shape.ellipse;
    return ellipse(x + dx, y + dy, a * scale, b * scale, angle + turn);
  }
  const [cx, cy] = centre(shape), cos = scale * Math.cos(turn * RADIAN), sin = scale * Math.sin(turn * RADIAN);
  const move = ([x, y]) => [cx + dx + cos * (x - cx) - sin * (y - cy), cy + dy + sin * (x - cx) + cos * (y - cy)];
  return polygon(shape.polygon.map((ring) => corners(ring).flatMap(move)));
}

/** The places by which a shape is reshaped: the ends of an ellipse's axes, or a polygon's corners. */
export function handles(shape) {
  if (shape.polygon) return shape.polygon.flatMap(corners);
  const [x, y, a, b, angle] = shape.ellipse;
  return [a, b, a, b].map((length, i) => {
    const direction = (angle + 90 * i) * RADIAN;
    return [x + length * Math.cos(direction), y + length * Math.sin(direction)];
  });
}

export function withHandleAt(shape, handle, x, y) {
  if (shape.polygon) {
    let index = 0;
    return polygon(shape.polygon.map((ring) => corners(ring).flatMap((old) => (index++ === handle ? [x, y] : old))));
  }
  const [cx, cy, a, b] = shape.ellipse, length = Math.hypot(x - cx, y - cy);
  const angle = Math.atan2(y - cy, x - cx) / RADIAN - 90 * handle;
  return handle % 2 ? ellipse(cx, cy, a, length, angle) : ellipse(cx, cy, length, b, angle);
}
