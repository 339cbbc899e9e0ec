import { useStudio } from "../context";
import { Python } from "../Python";

/** The programs of the selected workers, or else every program. Each is shown once. */
export function Code() {
  const { scene, selection, select } = useStudio();
  const chosen = selection.filter((part) => part.code !== null);
  const listings = scene.programs
    .map((text, at) => ({ text, at, workers: scene.parts.filter((part) => part.code === at) }))
    .filter(({ at }) => !chosen.length || chosen.some((part) => part.code === at));
  return (
    <div className="tv-code">
      {listings
        .toSorted((a, b) => Number(!a.at) - Number(!b.at))
        .map(({ text, at, workers }) => (
          <article key={at}>
            <div className="tv-row">
              <strong>{at ? "Runs on" : "Host sequence"}</strong>
              {workers.map((worker) => (
                <button
                  key={worker.name}
                  className="tv-quiet"
                  aria-pressed={chosen.includes(worker)}
                  onClick={() => select([worker.name])}
                >
                  <i style={{ background: worker.colour ?? "" }} />
                  {worker.name}
                </button>
              ))}
            </div>
            <Python text={text.trimEnd()} />
          </article>
        ))}
    </div>
  );
}
