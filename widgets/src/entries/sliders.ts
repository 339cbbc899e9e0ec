import type { RenderProps } from "@anywidget/types";
import { frame, make } from "../small/dom";
import { Wishes, line, watch } from "../small/line";

interface State {
  at: number[];
  svg: string;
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

function render({ model, el, signal }: RenderProps) {
  const axes: [name: string, labels: string[]][] = JSON.parse(model.get("_content"));
  const sliders = axes.map(([name, labels]) => slider(name, labels, () => wish(false)));
  const [headline, detail, change] = [make("strong", {}), make("p", {}), make("p", {})];
  const open = make("button", { onclick: () => wish(true) }, "Open in Studio");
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
  const state = (): State => JSON.parse(model.get("_state"));
  const wishes = new Wishes<object>(root, line(model, signal), (said) => {
    refusal.textContent = said;
    follow(state().at);
  });

  function wish(open: boolean) {
    wishes.make({ at: sliders.map(({ input }) => input.valueAsNumber), open });
  }

  function follow(positions: number[]) {
    sliders.forEach(({ input, label }, at) => {
      input.valueAsNumber = positions[at]!;
      label();
    });
  }

  watch(model, "_state", signal, () => {
    const now = state();
    headline.textContent = now.headline;
    headline.className = now.ok ? "" : "tv-refusal";
    detail.textContent = now.detail;
    change.textContent = now.change;
    open.ariaDisabled = String(!now.opens);
    picture.innerHTML = now.svg;
    // While a hand is on a slider, Python's answers lag behind it.
    if (!wishes.isBusy) follow(now.at);
  });
  el.append(root);
}

export default { render };
