import type { RenderProps } from "@anywidget/types";
import { layoutViewer } from "../small/layout";
import { line, watch } from "../small/line";

function render({ model, el, signal }: RenderProps) {
  const view = layoutViewer(JSON.parse(model.get("_controls")), line(model, signal));
  el.append(view.element);
  watch(model, "_frame", signal, () => view.show(JSON.parse(model.get("_frame"))));
  return view.close;
}

export default { render };
