import type { RenderProps } from "@anywidget/types";
import { asking } from "../small/asking";
import { frame, make } from "../small/dom";

interface State {
  at: number[];
  ok: boolean;
  opens: boolean;
  headline: string;
  detail: string;
  change: string;
}

function slider(name: string, labels: string[], moved: () => void) {
  const input = make("input", { type: "range", max: String(labels.length - 1), ariaLabel: name });
  const value = make("span", {});
  function label() {
    value.textContent = value.title = input.ariaValueText = labels[input.valueAsNumber]!;
  }
  input.oninput = () => {
    label();
    moved();
  };
  const row = make("label", {}, make("span", { title: name }, name), input, value);
  return { row, input, label };
}

function render({ model, el }: RenderProps) {
  const axes: [name: string, labels: string[]][] = JSON.parse(model.get("_content"));
  const sliders = axes.map(([name, labels]) =>
    slider(name, labels, () => ask({ at: positions() })),
  );
  const positions = () => sliders.map(({ input }) => input.valueAsNumber);
  const [headline, detail, change] = [make("strong", {}), make("p", {}), make("p", {})];
  const open = make("button", { onclick: () => ask({ at: positions(), open: true }) });
  open.textContent = "Open in Studio";
  const refusal = make("p", { className: "tv-refusal tv-said", role: "alert" });
  const picture = make("div", { className: "tv-picture" });
  const bar = make(
    "div",
    { className: "tv-bar tv-tuning" },
    make("div", { className: "tv-knobs" }, ...sliders.map(({ row }) => row)),
    make("div", { className: "tv-verdict", role: "status" }, headline, detail, change),
    open,
  );
  const root = frame("Sliders", bar, refusal, picture);
  const { ask, isIdle, stop } = asking(model, root, refusal);

  function showState() {
    const state: State = JSON.parse(model.get("_state"));
    headline.textContent = state.headline;
    headline.className = state.ok ? "" : "tv-refusal";
    detail.textContent = state.detail;
    change.textContent = state.change;
    open.ariaDisabled = String(!state.opens);
    // While a hand is on a slider, Python's answers lag behind it.
    if (!isIdle()) return;
    sliders.forEach(({ input, label }, at) => {
      input.valueAsNumber = state.at[at]!;
      label();
    });
  }

  function showPicture() {
    picture.innerHTML = JSON.parse(model.get("_picture"));
  }

  el.append(root);
  showState();
  showPicture();
  model.on("change:_state", showState);
  model.on("change:_picture", showPicture);
  return () => {
    model.off("change:_state", showState);
    model.off("change:_picture", showPicture);
    stop();
  };
}

export default { render };
