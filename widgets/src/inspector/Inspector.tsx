import { Fragment, useState } from "react";
import { connectSelection, removeSelection } from "../actions";
import { useStudio } from "../context";
import { IconButton } from "../Icon";
import type { Part } from "../protocol";
import { capitalised } from "../words";
import { BodyField } from "./BodyField";
import { Connections } from "./Connections";
import { Field } from "./Field";
import { useDrafts } from "./useDrafts";

const KEYS: [keys: string[], meaning: string][] = [
  [["I", "S", "W", "J", "F", "O"], "add a node"],
  [["Shift"], "and click, to select more"],
  [["C"], "connect the selection, in order"],
  [["Delete"], "remove the selection"],
  [["Ctrl"], "and scroll to zoom"],
];

export function Inspector() {
  const studio = useStudio();
  const { scene, selection, status, results } = studio;
  const part = selection.length === 1 ? selection[0] : undefined;
  const editing = useDrafts(part);
  const several = selection.length > 1 ? `${selection.length} selected` : undefined;
  const title = several ?? capitalised(part?.kind ?? "design");

  return (
    <section className="tv-inspector" aria-label="Inspector">
      <div className="tv-heading">
        {part?.colour && <i style={{ background: part.colour }} />}
        <strong>{title}</strong>
        {selection.length > 0 && (
          <IconButton
            icon="remove"
            label="Remove"
            keys="Delete"
            onClick={() => removeSelection(studio)}
          />
        )}
      </div>
      <div className="tv-scroll">
        {part ? (
          <>
            {part.fields.map((look) =>
              look.code ? (
                <BodyField key={look.label} worker={part.name} {...editing(look)} />
              ) : (
                <Field key={look.label} {...editing(look)} />
              ),
            )}
            {part.kind === "worker" && <Spread worker={part} />}
            <Facts facts={part.facts} />
            <Connections part={part} />
          </>
        ) : selection.length ? (
          <>
            <p className="tv-muted">{selection.map(({ name }) => name).join(" → ")}</p>
            <button title="Connect (C)" onClick={() => connectSelection(studio)}>
              Connect in this order
            </button>
          </>
        ) : (
          <>
            <Field {...editing(scene.fields[0])} />
            {results && !status.stale && !status.problems.length && (
              <Facts
                facts={[
                  ["Run", results.length],
                  ["Unchecked", results.unchecked.join(", ") || "nothing"],
                ]}
              />
            )}
            <ul className="tv-keys" aria-label="Keys">
              {KEYS.map(([keys, meaning]) => (
                <li key={meaning}>
                  {keys.map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                  <span>{meaning}</span>
                </li>
              ))}
            </ul>
          </>
        )}
      </div>
    </section>
  );
}

function Facts({ facts }: Pick<Part, "facts">) {
  if (!facts.length) return null;
  return (
    <dl className="tv-facts">
      {facts.map(([label, text], at) => (
        <Fragment key={at}>
          <dt>{label}</dt>
          <dd>{text}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

function Spread({ worker }: { worker: Part }) {
  const { send } = useStudio();
  const [count, setCount] = useState("4");
  return (
    <form
      className="tv-row tv-spread"
      onSubmit={(event) => {
        event.preventDefault();
        send({ do: "spread", worker: worker.name, count: Number(count) });
      }}
    >
      <button title="Copies this worker between a new split and join. Each copy sees only its own slice.">
        Spread
      </button>
      over
      <input
        aria-label="Tiles to spread over"
        type="number"
        min={2}
        required
        value={count}
        onChange={(event) => setCount(event.target.value)}
      />
      tiles
    </form>
  );
}
