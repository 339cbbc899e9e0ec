import { useEffect, useState } from "react";
import { useStudio } from "../context";
import type { Sent } from "../small/frame";
import { type Controls, layoutViewer } from "../small/layout";
import { useAnswer } from "../useAnswer";
import { useSmall } from "../useSmall";
import { useMoves } from "./useMoves";

interface Laid {
  names: string[];
  name: string;
  controls: Controls;
  frame: Sent;
  /** In place of those two, for a tensor that is mapped to tiles. */
  svg?: string;
}

/** The layout viewer, on the selected tensor or fifo. Its sliders do not change the design. */
export function Layout() {
  const { scene, selection, select, ask } = useStudio();
  const wanted = selection.at(-1)?.name ?? null;
  const { answer, refusal } = useAnswer<Laid>({ do: "lay", name: wanted }, scene);

  const [sent, setSent] = useState<Sent>();

  const [view, hold] = useSmall(() => {
    if (!answer || answer.svg) return;
    const made = layoutViewer(answer.controls, async (wish) => {
      const reply = await ask<Laid>({ do: "lay", name: answer.name, wish });
      if (reply.answer) show(made, reply.answer.frame);
      return { refusal: reply.refusal?.message ?? "" };
    });
    return made;
  }, answer);
  useEffect(() => answer?.frame && view && show(view, answer.frame), [view]);
  const isFollowed = useMoves(view?.stage, answer?.name, sent);

  function show(viewer: { show(frame: Sent): void }, frame: Sent) {
    viewer.show(frame);
    setSent(frame);
  }

  if (!answer) return <p className="tv-mounted">{refusal?.message}</p>;
  return (
    <>
      {answer.svg ? (
        <div key="mapped" className="tv-picture" dangerouslySetInnerHTML={{ __html: answer.svg }} />
      ) : (
        <div key="walked" ref={hold} className="tv-mounted" />
      )}
      <div className="tv-canvas-tools">
        {isFollowed && (
          <small className="tv-muted tv-moves">Pale elements have not moved yet</small>
        )}
        <select
          aria-label="Layout of"
          value={answer.name}
          onChange={({ target }) => select([target.value])}
        >
          {answer.names.map((name) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
        </select>
      </div>
    </>
  );
}
