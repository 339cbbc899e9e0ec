import type { RenderProps } from "@anywidget/types";
import { frame, iconButton, make, tabs } from "../small/dom";

function render({ model, el }: RenderProps) {
  const passes: [name: string, svg: string][] = JSON.parse(model.get("_passes"));
  const names = passes.map(([name]) => name);
  const steps = tabs("Passes", names, go);
  const back = iconButton("left", "Previous pass", () => go(model.get("step") - 1));
  const forward = iconButton("right", "Next pass", () => go(model.get("step") + 1));
  const picture = make("div", { className: "tv-picture", role: "tabpanel" });

  function go(step: number) {
    if (!passes[step]) return;
    model.set("step", step);
    model.save_changes();
  }

  function show() {
    const step: number = model.get("step");
    if (!passes[step]) return;
    picture.innerHTML = passes[step][1];
    steps.mark(step);
    back.ariaDisabled = String(step === 0);
    forward.ariaDisabled = String(step === passes.length - 1);
  }

  const bar = make("div", { className: "tv-bar" }, back, forward, steps.list);
  el.append(frame("Pass stepper", bar, picture));
  show();
  model.on("change:step", show);
  return () => model.off("change:step", show);
}

export default { render };
