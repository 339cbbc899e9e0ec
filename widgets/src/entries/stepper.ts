import type { RenderProps } from "@anywidget/types";
import { watch } from "../small/line";
import { stepper } from "../small/stepper";

function render({ model, el, signal }: RenderProps) {
  const passes: [name: string, svg: string][] = JSON.parse(model.get("_passes"));
  const names = passes.map(([name]) => name);
  const view = stepper(names, (step) => {
    model.set("step", step);
    model.save_changes();
  });
  el.append(view.element);
  watch(model, "step", signal, () => {
    const step: number = model.get("step");
    if (passes[step]) view.show(step, passes[step][1]);
  });
}

export default { render };
