import { ReactFlowProvider } from "@xyflow/react";
import { Canvas } from "../canvas/Canvas";
import { LaunchPicker } from "../components/LaunchPicker";
import { TabBar } from "../components/TabBar";
import { useStudio } from "../context";
import { Code } from "../panels/Code";
import { Kernel } from "../panels/Kernel";
import { Layout } from "../panels/Layout";
import { Phases } from "../panels/Phases";
import { Picture } from "../panels/Picture";
import { Tiles } from "../panels/Tiles";
import { AllValues } from "../panels/Values";

const VIEWS = {
  Graph: <Picture key="graph" view="graph" />, // for a design that has no graph to edit
  Kernel: <Kernel />,
  Array: <Tiles />,
  Memory: <Picture key="memory" view="memory" />,
  Layout: <Layout />,
  Phases: <Phases />,
  Code: <Code />,
  Values: <AllValues />,
  Traffic: <Picture key="traffic" view="traffic" />,
};
export type Tab = keyof typeof VIEWS;
export const TABS = Object.keys(VIEWS) as Tab[];
const BY_LAUNCH: Tab[] = ["Graph", "Array", "Memory"];

export function Tabs() {
  const { scene, status, tab, setTab, send } = useStudio();
  // An empty design can only start from a kernel, on a target that takes no drawing.
  const view = tab === "Graph" && !scene.extensible && !scene.parts.length ? "Kernel" : tab;
  const drawing = view === "Graph" && scene.drawn;

  return (
    <div className="tv-views">
      <TabBar
        className="tv-tabs"
        label="Views"
        names={TABS}
        chosen={tab}
        onChoose={setTab}
        numbered
      />
      <div
        className="tv-view"
        role="tabpanel"
        aria-label={tab}
        data-outdated={status.uncompiled && view !== "Kernel"}
      >
        {/* Always there beneath the others, so that it keeps its viewport. */}
        <ReactFlowProvider>
          <Canvas hidden={!drawing} />
        </ReactFlowProvider>
        {!drawing && VIEWS[view]}
        {BY_LAUNCH.includes(view) && (
          <LaunchPicker
            launches={scene.launches}
            launch={scene.launch}
            onChoose={(launch) => send({ do: "launch", launch })}
          />
        )}
      </div>
    </div>
  );
}
