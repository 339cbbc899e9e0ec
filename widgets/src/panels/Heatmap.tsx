import { type MouseEvent, useLayoutEffect, useMemo, useRef } from "react";
import { launchAt } from "../components/LaunchPicker";
import { useStudio } from "../context";
import { Transport } from "../playback/Transport";
import { reveal } from "../reveal";
import { Stale } from "./Stale";

export function Heatmap() {
  const { results, status, playback } = useStudio();
  return (
    <section className="tv-heatmap" aria-label="Heatmap" data-stale={status.stale}>
      <div className="tv-deck">
        <Stale />
        <div>{playback && <Transport playback={playback} />}</div>
      </div>
      {results ? (
        <Strip key={status.openings} html={results.heatmap} />
      ) : (
        <p className="tv-absent">After a run, each core and DMA channel gets a row here.</p>
      )}
    </section>
  );
}

function Strip({ html }: { html: string }) {
  const { parts, selection, select, send } = useStudio();
  const frame = useRef<HTMLDivElement>(null);
  const scrolled = useRef(0);
  const markup = useMemo(() => ({ __html: html }), [html]);
  const rows = () => frame.current!.querySelector<HTMLElement>(".tv-rows")!;

  useLayoutEffect(() => {
    if (scrolled.current) rows().scrollTop = scrolled.current;
  }, [html]);
  useLayoutEffect(() => {
    for (const row of rows().querySelectorAll("button")) {
      row.ariaPressed = String(selection.some(({ name }) => name === row.dataset.node));
    }
  }, [html, selection]);
  useLayoutEffect(() => reveal(rows(), "[aria-pressed=true]"), [selection[0]?.name]);

  function onClick({ target }: MouseEvent) {
    const name = (target as Element).closest("button")?.dataset.node;
    if (name !== undefined) select(parts.has(name) ? [name] : []);
    const launch = launchAt(target);
    if (launch) send({ do: "launch", launch });
  }

  return (
    <div
      ref={frame}
      className="tv-strip tv-result"
      onClick={onClick}
      onScrollCapture={() => (scrolled.current = rows().scrollTop)}
      dangerouslySetInnerHTML={markup}
    />
  );
}
