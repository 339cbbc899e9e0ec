// What buttons and keys both do.
import type { Shared } from "./context";
import { type NodeKind, type Point, isNode } from "./protocol";

export async function add({ send, select }: Shared, kind: NodeKind, position?: Point) {
  const { answer } = await send({ do: "add", kind, position });
  if (answer) select(answer);
}

export function removeSelection({ send, select, selection, holdFocus }: Shared) {
  if (!selection.length) return;
  holdFocus();
  select([]);
  send({ do: "remove", names: selection.map((part) => part.name) });
}

/** From each run of selected nodes of one kind to the next run: a split, its workers, a join. */
export function connectSelection({ send, say, selection }: Shared) {
  const nodes = selection.filter(isNode);
  const stages: string[][] = [];
  nodes.forEach((node, at) => {
    if (node.kind === nodes[at - 1]?.kind) stages.at(-1)!.push(node.name);
    else stages.push([node.name]);
  });
  const chain = stages.length > 1 ? stages : nodes.map((node) => [node.name]);
  const pairs = chain
    .slice(1)
    .flatMap((targets, at) =>
      chain[at]!.flatMap((source) => targets.map((target): [string, string] => [source, target])),
    );
  if (pairs.length) send({ do: "connect", pairs });
  else say("Select two or more nodes, in the order that the data flows.");
}

export async function download({ ask }: Shared) {
  const { answer } = await ask<{ file: string; text: string }>({ do: "download" });
  if (!answer) return;
  const href = URL.createObjectURL(new Blob([answer.text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: answer.file }).click();
  URL.revokeObjectURL(href);
}
