import { useEffect } from "react";
import { useStudio } from "../context";
import type { Frame, Message } from "../small/phases/types";
import { phaseViewer } from "../small/phases/viewer";
import { useSmall } from "../useSmall";

/** The phase viewer, on the Studio's selection and clock. A switch is an edit like any other. */
export function Phases() {
  const { scene, status, results, selection, select, ask, playback } = useStudio();

  const [view, hold] = useSmall(
    () => {
      const made = phaseViewer({
        async ask<Answer>(message: Message) {
          const { answer, refusal } = await ask<Answer>(message);
          if (answer && message.do === "phases") made.show(answer as unknown as Frame);
          return { answer, refusal: refusal?.message ?? "" };
        },
        select: (node) => select(node ? [node] : []),
        seek: (cycle) => playback?.seek(cycle),
      });
      return made;
    },
    playback,
    status.openings,
  );

  useEffect(() => view?.refresh(), [view, scene, status.ran, results?.serial]);
  useEffect(() => view?.mark(selection.map(({ name }) => name)), [view, selection]);
  useEffect(() => {
    const follow = () => view?.seek(playback?.clock.cycle ?? null);
    follow();
    return playback?.clock.subscribe(follow);
  }, [view, playback]);

  return <div ref={hold} className="tv-mounted" />;
}
