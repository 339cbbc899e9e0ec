import { useEffect, useState } from "react";
import { useStudio } from "../context";
import { stepper } from "../small/stepper";
import { useAnswer } from "../useAnswer";
import { useSmall } from "../useSmall";

interface Pass {
  names: string[];
  step: number;
  svg: string;
}

/** The pass stepper. It stays on its step when the kernel is compiled again. */
export function Passes() {
  const { scene } = useStudio();
  const [step, setStep] = useState(0);
  const { answer, refusal } = useAnswer<Pass>({ do: "passes", step }, scene);
  const [view, hold] = useSmall(
    () => answer && stepper(answer.names, setStep),
    answer?.names.join(),
  );
  useEffect(() => answer && view?.show(answer.step, answer.svg), [view, answer]);

  if (!answer) return <p className="tv-mounted">{refusal?.message}</p>;
  return <div ref={hold} className="tv-mounted" />;
}
