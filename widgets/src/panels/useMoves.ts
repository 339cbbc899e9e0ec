import { useEffect, useState } from "react";
import { useStudio } from "../context";
import { type Sent, frameOf } from "../small/frame";
import type { Stage } from "../small/stage";

/** While the clock runs, veils what has not yet crossed to or from the chip. True while it does. */
export function useMoves(stage: Stage | undefined, tensor: string | undefined, sent?: Sent) {
  const { playback, ask } = useStudio();
  const [isPlayed, setPlayed] = useState(false);
  const [times, setTimes] = useState<number[]>();

  useEffect(() => {
    const follow = () => setPlayed(typeof playback?.clock.cycle === "number");
    follow();
    return playback?.clock.subscribe(follow);
  }, [playback]);

  useEffect(() => {
    if (!isPlayed || !sent || !tensor) return;
    let isWanted = true;
    const elements = [...frameOf(sent).element];
    const query = { want: "moves", tensor, padded: sent.padded, elements } as const;
    ask<number[]>({ do: "play", query }).then(({ answer }) => isWanted && setTimes(answer));
    return () => {
      isWanted = false;
      setTimes(undefined);
    };
  }, [isPlayed, sent]);

  useEffect(() => {
    if (!times || !playback || !stage) return;
    const follow = () => stage.reveal(playback.clock.cycle ?? undefined, times);
    follow();
    return playback.clock.subscribe(follow);
  }, [playback, stage, times]);

  return !!times;
}
