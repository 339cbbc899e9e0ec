import type { OnConnectEnd, OnConnectStart } from "@xyflow/react";
import { useRef, useState } from "react";
import { useStudio } from "../context";

type Reasons = [node: string, reason: string | null][];

/** A connection may be dropped anywhere on a node. Python says beforehand which would refuse it. */
export function useConnecting() {
  const { ask, send, say } = useStudio();
  const start = useRef<{ node: string; backward: boolean } | null>(null);
  const [reasons, setReasons] = useState<Map<string, string | null>>();

  const onConnectStart: OnConnectStart = async (_, { nodeId, handleType }) => {
    const from = (start.current = { node: nodeId!, backward: handleType === "target" });
    const { answer = [] } = await ask<Reasons>({ do: "reasons", ...from });
    if (start.current === from) setReasons(new Map(answer.filter(([name]) => name !== nodeId)));
  };

  const onConnectEnd: OnConnectEnd = (event, { toNode }) => {
    const from = start.current;
    start.current = null;
    setReasons(undefined);
    const { clientX, clientY } = "changedTouches" in event ? event.changedTouches[0]! : event;
    const under = document.elementFromPoint(clientX, clientY)?.closest<HTMLElement>(".tv-node");
    const other = under?.dataset.id ?? toNode?.id;
    if (!from || other === from.node) return;
    if (!other) return say("Drop the connection on a node.");
    send({ do: "connect", pairs: [from.backward ? [other, from.node] : [from.node, other]] });
  };

  return { reasons, onConnectStart, onConnectEnd };
}
