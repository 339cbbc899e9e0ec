// The layout viewer, for its own widget and for the Studio.
import { frame as widget, iconButton, make, tabs } from "./dom";
import { type Frame, type Sent, type Wish, describe, frameOf, zoomed } from "./frame";
import { type Reply, Wishes } from "./line";
import { Playback } from "./playback";
import { Stage } from "./stage";

type Slider = [label: string, value: number, least: number, most: number, step: number];

export interface Controls {
  sliders: Slider[];
  tensors: string[];
  shows: string[];
}

const ZOOM = 4;
const HINT = "Point at an element for its address, tile and lane. Click to zoom in.";

/** Whoever is sent a wish calls `show` with its frame, before the reply. */
export function layoutViewer(controls: Controls, send: (wish: Wish) => Promise<Reply>) {
  let frame: Frame;
  let wish: Wish;

  const facts = make("div", { className: "tv-told", role: "status" });
  const refusal = make("p", { className: "tv-refusal", role: "alert" });
  const stage = new Stage(tell, (cell) => ask({ region: zoomed(frame, 1 / ZOOM, cell) }));
  const playback = new Playback((step) => stage.reveal(step));
  const shows = tabs("Colour by", controls.shows, (at) => ask({ show: controls.shows[at]! }));
  const tensors = tabs("Tensor", controls.tensors, (at) => ask({ tensor: controls.tensors[at]! }));
  const zoomIn = iconButton("plus", "Zoom in", () => ask({ region: zoomed(frame, 1 / ZOOM) }));
  const zoomOut = iconButton("minus", "Zoom out", () => ask({ region: zoomed(frame, ZOOM) }));
  const whole = iconButton("fit", "Show all", () => ask({ region: null }));
  const sliders = controls.sliders.map((each, at) =>
    slider(each, (value) => ask({ numbers: wish.numbers.with(at, value) })),
  );
  const bar = make("div", { className: "tv-bar" });
  if (controls.tensors.length) bar.append(make("small", {}, "Tensor"), tensors.list);
  if (controls.shows.length > 1) bar.append(make("small", {}, "Colour by"), shows.list);
  bar.append(make("span", { className: "tv-end" }, zoomOut, zoomIn, whole));
  const side = make("aside", {}, ...sliders.map(({ row }) => row), refusal, facts);
  const body = make("div", { className: "tv-halves" }, stage.element, side);
  const root = widget("Layout viewer", bar, body, playback.element);
  const wishes = new Wishes(root, send, (reason) => {
    refusal.textContent = reason;
    settle();
  });

  function ask(change: Partial<Wish>) {
    wishes.make((wish = { ...wish, ...change }));
  }

  function show(sent: Sent) {
    frame = frameOf(sent);
    stage.show(frame);
    playback.reset(frame);
    if (!wishes.isBusy) settle();
  }

  /** The controls say what is drawn, so a refused change is taken back. */
  function settle() {
    wish = frame.wish;
    shows.mark(controls.shows.indexOf(wish.show));
    tensors.mark(controls.tensors.indexOf(wish.tensor ?? ""));
    sliders.forEach(({ set }, at) => set(wish.numbers[at]!));
    zoomOut.ariaDisabled = whole.ariaDisabled = String(!wish.region);
  }

  function tell(cell?: number) {
    const lines = (cell === undefined ? [] : describe(frame, cell)).map(([label, value]) =>
      make("p", {}, make("span", {}, label), " ", make("b", {}, value)),
    );
    facts.replaceChildren(...(lines.length ? lines : [HINT]));
  }

  return { element: root, show, stage, close: () => playback.pause() };
}

function slider([label, , least, most, step]: Slider, change: (value: number) => void) {
  const limits = { ariaLabel: label, min: `${least}`, step: `${step}` };
  const range = make("input", { ...limits, type: "range", max: `${most}` });
  const box = make("input", { ...limits, type: "number", required: true });
  function set(value: number) {
    range.max = `${Math.max(Number(range.max), value)}`;
    range.valueAsNumber = box.valueAsNumber = value;
  }
  range.oninput = () => change((box.valueAsNumber = range.valueAsNumber));
  box.onchange = () => box.reportValidity() && change(box.valueAsNumber);
  return {
    row: make("div", { className: "tv-slider" }, make("span", {}, label), range, box),
    set,
  };
}
