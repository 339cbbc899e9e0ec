import { pickKernel } from "../actions";
import { useStudio } from "../context";
import { Icon } from "../components/Icon";
import { Remedy } from "./Remedy";

export function Findings() {
  const studio = useStudio();
  const { scene, status, parts, select, send } = studio;

  async function show(nodes: string[], launch: string) {
    const isElsewhere = scene.launches.includes(launch) && launch !== scene.launch;
    if (isElsewhere) await send({ do: "launch", launch });
    select(nodes.filter((name) => isElsewhere || parts.has(name)).slice(0, 1));
  }

  if (!status.problems.length || !scene.parts.length) return null;
  return (
    <section className="tv-findings" aria-label="Findings">
      <div className="tv-heading">
        <strong>{status.unfinished ? "Still to connect" : "Findings"}</strong>
        <span>{status.busy && status.ran ? "trying repairs…" : status.problems.length}</span>
      </div>
      <ul className="tv-scroll">
        {status.problems.map(
          ({ severity, code, place, message, notes, nodes, launch, repairs }, at) => (
            <li key={at}>
              <button
                className="tv-finding"
                title="Select what it names"
                onClick={() => show(nodes, launch)}
              >
                {status.unfinished ? (
                  <Icon name="loose" />
                ) : (
                  <span className={`tv-${severity}`} role="img" aria-label={severity}>
                    <Icon name={severity} />
                  </span>
                )}
                <span>
                  {message} <small>{[code, place].filter(Boolean).join(" · ")}</small>
                </span>
              </button>
              {repairs.map((description) => (
                <Remedy key={description} description={description} />
              ))}
              {notes.length > 0 && (
                <ol>
                  {notes.map((note, step) => (
                    <li key={step}>{note}</li>
                  ))}
                </ol>
              )}
            </li>
          ),
        )}
        {!scene.extensible && !scene.fields.some((look) => look.code) && (
          <li className="tv-aside">
            <button className="tv-primary" onClick={() => pickKernel(studio, null)}>
              Write a kernel
            </button>
          </li>
        )}
      </ul>
    </section>
  );
}
