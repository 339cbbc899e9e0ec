import { type RefObject, useEffect, useRef, useState } from "react";
import type { Ask } from "./kernel";
import { Playback } from "./playback";
import type { Part, Published } from "./protocol";

type Shown = Pick<Published, "results" | "status" | "constants">;

/** Plays the present run on everything in the Studio. A run that is out of date is not played. */
export function usePlayback(
  root: RefObject<HTMLElement | null>,
  ask: Ask,
  { results, status, constants }: Shown,
  selection: Part[],
) {
  const [playback, setPlayback] = useState<Playback>();
  const wanted = useRef(constants.play);
  const current = status.stale ? null : results;

  useEffect(() => {
    const made = new Playback(root.current!, (query) => ask({ do: "play", query }));
    setPlayback(made);
    return () => made.dispose();
  }, [root, ask]);

  useEffect(() => {
    if (!playback) return;
    // What was playing goes on with the next run that ends well. A hang shows best at rest.
    wanted.current ||= playback.isPlaying;
    playback.load(current && current.cycles);
    if (current && wanted.current && status.problems[0]?.severity !== "error") {
      wanted.current = false;
      playback.play(constants.play);
    }
  }, [playback, current?.serial]);

  const chosen = selection.length === 1 ? selection[0]!.name : null;
  useEffect(() => {
    if (chosen && playback && playback.clock.cycle !== null) playback.inspect(chosen);
  }, [playback, chosen]);

  return playback;
}

/** A ref that puts one of playback's own elements into React's. */
export const holding = (element?: HTMLElement) => (holder: HTMLElement | null) => {
  if (element && holder && element.parentNode !== holder) holder.append(element);
};
