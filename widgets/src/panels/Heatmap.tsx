import { useEffect, useRef } from "react";
import { useStudio } from "../context";
import type { Results } from "../protocol";
import { reveal } from "../reveal";
import { Stale } from "./Stale";

export function Heatmap() {
  const { results, status, constants } = useStudio();
  return (
    <section className="tv-heatmap" aria-label="Heatmap" data-stale={status.stale}>
      <div className="tv-heading">
        <strong>Tiles over time</strong>
        <Stale />
        <ul className="tv-legend">
          {constants.states.map(([state, meaning, background, opacity]) => (
            <li key={state} title={meaning}>
              <i style={{ background, opacity }} />
              {state}
            </li>
          ))}
        </ul>
      </div>
      {results ? (
        <Rows key={status.openings} results={results} />
      ) : (
        <p className="tv-absent">After a run, each core and DMA channel gets a row here.</p>
      )}
    </section>
  );
}

function Rows({ results: { rows, heatmap, cycles } }: { results: Results }) {
  const { parts, selection, select } = useStudio();
  const frame = useRef<HTMLDivElement>(null);
  useEffect(() => reveal(frame.current!, "[aria-pressed=true]"), [selection[0]?.name]);
  return (
    <>
      <div ref={frame} className="tv-rows tv-result">
        <div>
          <img src={heatmap} alt="" />
          {rows.map(({ group, tile, label, node, shares }, at) => {
            const part = parts.get(node ?? "");
            const summary = Object.entries(shares).map(([state, share]) => `${share} ${state}`);
            const description = `${label}, ${group} ${tile}: ${summary.join(", ")}`;
            return (
              <button
                key={at}
                className={at && group !== rows[at - 1]?.group ? "tv-new-group" : ""}
                title={description}
                aria-label={description}
                aria-pressed={!!part && selection.includes(part)}
                onClick={() => select(part ? [part.name] : [])}
              >
                <small>{tile || group}</small>
                <span>{label}</span>
                <i style={{ background: part?.colour ?? "" }} />
                <small>{shares.busy} busy</small>
              </button>
            );
          })}
        </div>
      </div>
      <div className="tv-axis tv-result">
        <small>cycles</small>
        <div>
          {ticks(cycles).map((tick) => (
            <small key={tick} style={{ left: `${(100 * tick) / (cycles || 1)}%` }}>
              {tick.toLocaleString("en")}
            </small>
          ))}
        </div>
      </div>
    </>
  );
}

/** Three to six round numbers from 0. */
function ticks(end: number) {
  const power = 10 ** Math.floor(Math.log10(Math.max(end / 6, 1)));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((each) => end / each <= 6)!;
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, at) => at * step);
}
