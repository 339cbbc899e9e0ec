// Python lays the graph out. This only follows nodes that have left their places.
import type { Box, Part, Point, Scene } from "../protocol";

export interface Placing {
  boxes: Map<string, Box>;
  /** The parts that Python's wires no longer reach. */
  moved: Set<string>;
}

const GAP = 18;
const CLEARANCE = 4;

export function place(scene: Scene, dragging: Map<string, Point>): Placing {
  const boxes = new Map<string, Box>();
  const moved = new Set<string>();
  for (const part of scene.parts) {
    const [x, y, width, height] = part.box;
    boxes.set(part.name, [...(dragging.get(part.name) ?? [x, y]), width, height]);
    if (part.moved || dragging.has(part.name)) moved.add(part.name);
  }
  const parts = new Map(scene.parts.map((part) => [part.name, part]));
  const adrift = scene.parts.filter(
    ({ kind, inputs, outputs }) =>
      kind === "fifo" && [...inputs, ...outputs].some((end) => moved.has(end.node)),
  );
  for (const { name } of adrift) boxes.delete(name);
  for (const { name, box, inputs, outputs } of adrift) {
    const [source, ...targets] = [...inputs, ...outputs].flatMap(
      ({ node }) => parts.get(node) ?? [],
    );
    boxes.set(name, clearOf([...boxes.values()], between(source!, targets, boxes, box)));
    moved.add(name);
  }
  return { boxes, moved };
}

/** Midway along the wire; beside its source if the wire has to turn back. */
function between(source: Part, targets: Part[], boxes: Placing["boxes"], label: Box): Box {
  const [, , width, height] = label;
  const [x, y] = exit(boxes.get(source.name)!);
  const entries = targets.map(({ name }) => entry(boxes.get(name)!));
  const room = Math.min(...entries.map(([left]) => left)) - x;
  if (!entries.length || room < 0) return [x + GAP, y - height / 2, width, height];
  const far = entries.reduce((sum, [, each]) => sum + each, 0) / entries.length;
  // The branches of a split or join are furthest apart at their other ends.
  const along = source.kind === "split" ? 1 : targets[0]!.kind === "join" ? 0 : 0.5;
  return [x + (room - width) / 2, y + (far - y) * along - height / 2, width, height];
}

/** The nearest place above or below that covers nothing. */
function clearOf(others: Box[], [x, y, width, height]: Box): Box {
  const column = others.filter(([left, , wide]) => left < x + width && x < left + wide);
  const isFree = (at: number) =>
    column.every(([, top, , high]) => at >= top + high || at + height <= top);
  const edges = column.flatMap(([, top, , high]) => [
    top - height - CLEARANCE,
    top + high + CLEARANCE,
  ]);
  const [nearest] = [y, ...edges].filter(isFree).sort((a, b) => Math.abs(a - y) - Math.abs(b - y));
  return [x, nearest!, width, height];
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
