/** `next`, made of the pieces of `last` wherever they are equal, so that React can skip those. */
export function sharing<Value>(last: unknown, next: Value): Value {
  if (!isComposite(last) || !isComposite(next)) return next;
  const pieces: Record<string, unknown> = next;
  let same = Object.keys(last).length === Object.keys(pieces).length;
  for (const key in pieces) {
    pieces[key] = sharing(last[key], pieces[key]);
    same &&= pieces[key] === last[key];
  }
  return same ? (last as Value) : next;
}

const isComposite = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;
