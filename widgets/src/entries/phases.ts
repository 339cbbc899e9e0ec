import type { RenderProps } from "@anywidget/types";
import { line, watch } from "../small/line";
import { phaseViewer } from "../small/phases/viewer";

function render({ model, el, signal }: RenderProps) {
  const view = phaseViewer({ ask: line(model, signal) });
  el.append(view.element);
  watch(model, "_frame", signal, () => view.show(JSON.parse(model.get("_frame"))));
  return view.close;
}

export default { render };
