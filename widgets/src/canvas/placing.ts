// Python lays the graph out. This only follows nodes that have left their places.
import type { Box, Point, Scene } from "../protocol";

export interface Placing {
  boxes: Map<string, Box>;
  /** The parts that Python's wires no longer reach. */
  moved: Set<string>;
}

const GAP = 18;

export function place(scene: Scene, dragging: Map<string, Point>): Placing {
  const boxes = new Map<string, Box>();
  const moved = new Set<string>();
  for (const part of scene.parts) {
    const [x, y, width, height] = part.box;
    boxes.set(part.name, [...(dragging.get(part.name) ?? [x, y]), width, height]);
    if (part.moved || dragging.has(part.name)) moved.add(part.name);
  }
  for (const { name, kind, box, inputs, outputs } of scene.parts) {
    const ends = [...inputs, ...outputs].map((end) => end.node);
    if (kind !== "fifo" || !ends.some((end) => moved.has(end))) continue;
    const [source, ...targets] = ends.flatMap((end) => (boxes.has(end) ? [boxes.get(end)!] : []));
    boxes.set(name, between(source!, targets, box));
    moved.add(name);
  }
  return { boxes, moved };
}

/** Midway along the wire; beside its source if the wire has to turn back. */
function between(source: Box, targets: Box[], [, , width, height]: Box): Box {
  const [x, y] = exit(source);
  const entries = targets.map(entry);
  const room = Math.min(...entries.map(([left]) => left)) - x;
  if (!entries.length || room < 0) return [x + GAP, y - height / 2, width, height];
  const middle = entries.reduce((sum, [, each]) => sum + each, 0) / entries.length;
  return [x + (room - width) / 2, (y + middle - height) / 2, width, height];
}

export const exit = ([x, y, width, height]: Box): Point => [x + width, y + height / 2];
export const entry = ([x, y, , height]: Box): Point => [x, y + height / 2];

export function curve([x, y]: Point, [toX, toY]: Point) {
  const reach = toX >= x ? (toX - x) / 2 : 8 * Math.sqrt(x - toX);
  return `M${x} ${y}C${x + reach} ${y} ${toX - reach} ${toY} ${toX} ${toY}`;
}

export function bounds(boxes: Box[]) {
  const x = Math.min(...boxes.map(([left]) => left));
  const y = Math.min(...boxes.map(([, top]) => top));
  const right = Math.max(...boxes.map(([left, , width]) => left + width));
  const bottom = Math.max(...boxes.map(([, top, , height]) => top + height));
  return { x, y, width: right - x, height: bottom - y };
}
