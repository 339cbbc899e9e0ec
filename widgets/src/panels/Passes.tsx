import { useEffect, useRef, useState } from "react";
import { useStudio } from "../context";
import { stepper } from "../small/stepper";
import { useAnswer } from "../useAnswer";
import { useSize } from "../useSize";
import { useSmall } from "../useSmall";

interface Pass {
  names: string[];
  step: number;
  svg: string;
}

const MARGINS = 48; // pixels around the picture

/** The pass stepper. It stays on its step when the kernel is compiled again. */
export function Passes() {
  const { scene } = useStudio();
  const [step, setStep] = useState(0);
  const frame = useRef<HTMLDivElement>(null);
  const room = useSize(frame).width - MARGINS;
  const question = { do: "passes", step, room } as const;
  const { answer, refusal } = useAnswer<Pass>(room > 0 ? question : null, scene);
  const [view, hold] = useSmall(
    () => answer && stepper(answer.names, setStep),
    answer?.names.join(),
  );
  useEffect(() => answer && view?.show(answer.step, answer.svg), [view, answer]);

  return (
    <div ref={frame} className="tv-mounted">
      {answer ? (
        <div ref={hold} className="tv-mounted" />
      ) : (
        <p className="tv-mounted">{refusal?.message}</p>
      )}
    </div>
  );
}
