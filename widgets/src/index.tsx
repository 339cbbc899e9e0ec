import type { RenderProps } from "@anywidget/types";
import { createRoot } from "react-dom/client";
import { Studio } from "./Studio";

function render({ model, el }: RenderProps) {
  const root = createRoot(el);
  root.render(<Studio model={model} />);
  return () => root.unmount();
}

export default { render };
