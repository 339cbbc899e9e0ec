import {
  type KeyboardEvent,
  type MouseEvent,
  useEffect,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { LaunchPicker, launchAt } from "../components/LaunchPicker";
import { Python } from "../components/Python";
import { TabBar } from "../components/TabBar";
import { Markup, Silence, isNotebooks } from "../components/Widget";
import type { PlayerPage } from "../protocol";
import { reveal } from "../reveal";
import type { Ask } from "../rpc";
import { capitalised } from "../words";
import type { Playback } from ".";
import { BufferPanel } from "./BufferPanel";
import { usePlayback } from "./hooks";
import { Transport } from "./Transport";

interface Props {
  page: PlayerPage;
  ask: Ask;
  silent?: boolean;
  /** Called once the run is loaded. */
  onReady?: (playback: Playback) => void;
}

/** A run's views with their playback, for the Player widget and for reports. */
export function Player({ page, ask, silent, onReady }: Props) {
  const root = useRef<HTMLDivElement>(null);
  const playback = usePlayback(root, ask);
  const [view, setView] = useState(page.views[0]!);
  const [pictures, setPictures] = useState(page.pictures);
  const [code, setCode] = useState(page.code);
  const [refusals, setRefusals] = useState<Record<string, string>>({});
  const [selected, select] = useState<string>();
  const [launch, setLaunch] = useState(page.launch);
  const isByLaunch = page.by_launch.includes(view);
  const shown = isByLaunch ? `${view}:${launch}` : view;
  const svg = pictures[shown];
  const panel = { role: "tabpanel", "aria-label": capitalised(view), tabIndex: 0 };

  useEffect(() => {
    playback?.load(page.end);
    if (playback) onReady?.(playback);
  }, [playback]);
  useEffect(() => {
    if (view === "code" ? !code : !svg) fetchView();
  }, [shown]);
  useLayoutEffect(() => {
    const picture = root.current!.querySelector<SVGElement>("[role=tabpanel] > svg");
    picture?.style.setProperty("--natural", `${picture.getAttribute("height")}px`);
    for (const mark of root.current!.querySelectorAll<HTMLElement>("[data-node]")) {
      const isChosen = !!selected && mark.dataset.node === selected;
      mark.classList.toggle("tv-chosen", isChosen);
      if (mark.tagName === "BUTTON") mark.ariaPressed = String(isChosen);
    }
    for (const frame of root.current!.querySelectorAll<HTMLElement>(".tv-rows, [role=tabpanel]")) {
      reveal(frame, ".tv-chosen, .tv-marked");
    }
  }, [view, svg, code, selected]);

  async function fetchView() {
    const { answer, refusal } = await ask(
      view === "code" ? { do: "code", language: "bodies" } : { do: "draw", view, launch },
    );
    if (refusal) setRefusals((others) => ({ ...others, [view]: refusal.message }));
    else if (typeof answer === "string") setPictures((others) => ({ ...others, [shown]: answer }));
    else setCode(answer!);
  }

  function onClick(event: MouseEvent) {
    const target = event.target as Element;
    const clicked = launchAt(target);
    if (clicked && page.launches.includes(clicked)) setLaunch(clicked);
    if (!target.closest(".tv-views, .tv-rows") || target.closest("[data-timeline]")) return;
    const name = target.closest<HTMLElement>("[data-node]")?.dataset.node;
    select(name);
    if (name && !target.closest("[data-opens], [data-buffer], .tv-rows")) playback?.inspect(name);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (isNotebooks(event)) return;
    event.stopPropagation();
    if (event.target instanceof HTMLSelectElement) return;
    if (playback?.key(event)) event.preventDefault();
  }

  const marked = code?.about.flatMap((names, at) => (names.includes(selected!) ? [at + 1] : []));
  return (
    <div
      ref={root}
      className="tileviz-player"
      role="group"
      aria-label="Player"
      tabIndex={0}
      {...{ onClick, onKeyDown }}
    >
      {page.views.length > 1 && (
        <TabBar
          className="tv-tabs"
          label="Views"
          names={page.views.map(capitalised)}
          chosen={capitalised(view)}
          onChoose={(_, at) => setView(page.views[at]!)}
        />
      )}
      <div className="tv-screen">
        {/* Only the chosen view is in the page, so that only that is painted. */}
        <div key={view} className="tv-views">
          {isByLaunch && (
            <LaunchPicker launches={page.launches} launch={launch} onChoose={setLaunch} />
          )}
          {svg ? (
            <Markup key={shown} {...panel} html={svg} />
          ) : (
            <div {...panel}>
              {view === "code" && code ? (
                <Python text={code.text} statements={code.statements} marked={marked} />
              ) : (
                refusals[view]
              )}
            </div>
          )}
        </div>
        {playback && <BufferPanel playback={playback} />}
      </div>
      <div className="tv-deck">
        {playback && page.end !== null && <Transport playback={playback} />}
      </div>
      <Markup className="tv-strip" html={page.heatmap} />
      {silent && <Silence />}
    </div>
  );
}
