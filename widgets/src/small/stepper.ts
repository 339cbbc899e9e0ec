// The pass stepper, for its own widget and for the Studio.
import { frame, iconButton, make, tabs } from "./dom";

export function stepper(names: string[], choose: (step: number) => void) {
  let shown = 0;
  const go = (step: number) => step in names && choose(step);
  const steps = tabs("Passes", names, go);
  const back = iconButton("left", "Previous pass", () => go(shown - 1));
  const forward = iconButton("right", "Next pass", () => go(shown + 1));
  const picture = make("div", { className: "tv-picture", role: "tabpanel", ariaLabel: "Pass" });
  const bar = make("div", { className: "tv-bar tv-steps" }, back, forward, steps.list);

  function show(step: number, svg: string) {
    shown = step;
    picture.innerHTML = svg;
    steps.mark(step);
    back.ariaDisabled = String(step === 0);
    forward.ariaDisabled = String(step === names.length - 1);
  }

  return { element: frame("Pass stepper", bar, picture), show };
}
