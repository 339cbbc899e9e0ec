import { ReactFlowProvider } from "@xyflow/react";
import { type KeyboardEvent, useEffect, useRef, useState } from "react";
import { Canvas } from "../canvas/Canvas";
import { useStudio } from "../context";
import { Code } from "../panels/Code";
import { Picture } from "../panels/Picture";
import { AllValues } from "../panels/Values";
import { isNode } from "../protocol";

const VIEWS = {
  Graph: null, // always there beneath the others, so that it keeps its viewport
  Array: <Picture key="array" view="array" />,
  Memory: <Picture key="memory" view="memory" />,
  Code: <Code />,
  Values: <AllValues />,
};
type Tab = keyof typeof VIEWS;
const TABS = Object.keys(VIEWS) as Tab[];

export function Tabs() {
  const { scene } = useStudio();
  const [tab, setTab] = useState<Tab>("Graph");
  const nodes = scene.parts.filter(isNode).length;
  const before = useRef(nodes);

  // A new node is not connected yet, so only the graph can show it.
  useEffect(() => {
    if (nodes === before.current + 1) setTab("Graph");
    before.current = nodes;
  }, [nodes]);

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowRight: 1, ArrowLeft: TABS.length - 1 }[event.key];
    if (!step) return;
    const next = (TABS.indexOf(tab) + step) % TABS.length;
    setTab(TABS[next]!);
    event.currentTarget.querySelectorAll("button")[next]!.focus();
  }

  return (
    <div className="tv-views">
      <div className="tv-tabs" role="tablist" aria-label="Views" onKeyDown={onKeyDown}>
        {TABS.map((each) => (
          <button
            key={each}
            role="tab"
            aria-selected={each === tab}
            tabIndex={each === tab ? 0 : -1}
            onClick={() => setTab(each)}
          >
            {each}
          </button>
        ))}
      </div>
      <div className="tv-view" role="tabpanel" aria-label={tab}>
        <ReactFlowProvider>
          <Canvas hidden={tab !== "Graph"} />
        </ReactFlowProvider>
        {VIEWS[tab]}
      </div>
    </div>
  );
}
