// The phase viewer, for its own widget and for the Studio.
import { clamp } from "../../clamp";
import { grouped } from "../../words";
import { frame as widget, iconButton, make } from "../dom";
import { type Reply, Wishes } from "../line";
import { About, alarm } from "./about";
import { BarrierList } from "./barriers";
import { Lanes, MARGIN } from "./lanes";
import { type Frame, type Message, type Span, type Window, spanOf } from "./types";

const SHORTEST = 8; // cycles
const SCALE = 1.2; // a Picture is shown larger than it is drawn
const WIDTHS = { least: 360, most: 4000 };

interface Owner {
  /** If the picture changes, `show` is called before the reply comes. */
  ask<Answer>(message: Message): Promise<Reply<Answer>>;
  select?(node: string | null): void;
  seek?(cycle: number): void;
}

export function phaseViewer(owner: Owner) {
  let frame: Frame | undefined;
  let selected: string[] = [];
  let wish: Window = { start: 0, end: null, tiles: null, barrier: null, critical: false, width: 0 };

  const lanes = new Lanes({
    zoom,
    pan,
    pickLane: ({ tiles, node }) => (tiles ? ask({ tiles }) : owner.select?.(node)),
    pickBarrier: choose,
    pickCycle: (cycle) => owner.seek?.(cycle),
  });
  const barriers = new BarrierList({ choose, flip });
  const about = new About(
    (barrier) => owner.ask({ do: "guard", barrier }),
    keepingFocus(() => choose(null)),
  );
  const zoomOut = iconButton("minus", "Zoom out", () => zoom(2, 0.5));
  const zoomIn = iconButton("plus", "Zoom in", () => zoom(1 / 2, 0.5));
  const whole = iconButton("fit", "Show the whole run", () => ask({ start: 0, end: null }));
  const position = make("input", { type: "range", step: "any", ariaLabel: "First cycle" });
  const cycles = make("output", { ariaLive: "off" });
  const allLanes = make(
    "button",
    { className: "tv-action", onclick: keepingFocus(() => ask({ tiles: null })) },
    "All lanes",
  );
  const critical = make("input", { type: "checkbox" });
  const path = make("label", {}, critical, "Critical path");
  const tools = [zoomOut, zoomIn, whole, position, cycles, allLanes, path];
  const refusal = make("p", { className: "tv-refusal", role: "alert" });
  const findings = make("div", { className: "tv-alarms", role: "alert" });
  const caption = make("p", { className: "tv-length" });
  const main = make("div", { className: "tv-main" }, refusal, lanes.element, caption);
  const root = widget(
    "Phase viewer",
    make("div", { className: "tv-bar" }, ...tools),
    make("div", { className: "tv-halves" }, main, barriers.element),
    lanes.status,
    findings,
    about.element,
  );
  root.classList.add("tv-phases");
  const send = (window: Window) => owner.ask({ do: "phases", window });
  const wishes = new Wishes(root, send, (reason) => {
    refusal.textContent = reason;
    root.classList.toggle("tv-outdated", !!reason);
    settle();
  });
  const sizer = new ResizeObserver(() => main.clientWidth && widthNow() !== wish.width && ask({}));
  sizer.observe(main);
  position.oninput = () => pan((position.valueAsNumber - wish.start) / length());
  critical.onchange = () => ask({ critical: critical.checked });

  function widthNow() {
    const width = Math.floor(main.clientWidth / SCALE) - 2 * MARGIN;
    return clamp(width, WIDTHS.least, WIDTHS.most);
  }

  function length() {
    const [start, end] = spanOf(wish, frame?.length ?? 1);
    return end - start;
  }

  function zoom(factor: number, about: number) {
    const wanted = Math.max(length() * factor, SHORTEST);
    look(wish.start + clamp(about, 0, 1) * (length() - wanted), wanted);
  }

  function pan(share: number) {
    look(wish.start + share * length(), length());
  }

  function look(first: number, cycles: number) {
    if (!frame) return;
    const start = Math.max(Math.min(first, frame.length - cycles), 0);
    const end = start + cycles < frame.length ? start + cycles : null;
    if (start !== wish.start || end !== wish.end) ask({ start, end });
  }

  function choose(barrier: string | null) {
    const node = frame?.barriers.find(({ name }) => name === (barrier ?? wish.barrier))?.node;
    ask({ barrier });
    if (node) owner.select?.(barrier && node);
  }

  async function flip(barrier: string, on: boolean) {
    root.ariaBusy = "true";
    const reply = await owner.ask({ do: "switch", barrier, on });
    root.ariaBusy = String(wishes.isBusy);
    if (reply.refusal) refusal.textContent = reply.refusal;
    else choose(barrier);
  }

  /** For a control that is about to go, so that the next key does not reach the notebook. */
  function keepingFocus(action: () => void) {
    return () => {
      lanes.element.focus({ preventScroll: true });
      action();
    };
  }

  function ask(change: Partial<Window>) {
    wishes.make((wish = { ...wish, ...change, width: widthNow() }));
    update();
  }

  function show(sent: Frame) {
    const isFirst = !frame;
    frame = sent;
    lanes.show(frame);
    about.show(frame);
    barriers.show(frame);
    caption.textContent = frame.caption;
    const cards = alarm(frame.findings);
    const isNew = cards.map((card) => card.textContent).join("") !== findings.textContent;
    if (isNew) findings.replaceChildren(...cards);
    if (wishes.isBusy) update();
    else settle();
    if (isFirst) followSelection();
  }

  /** The controls say what is drawn, so what the run does not have is taken back. */
  function settle() {
    wish = frame?.window ?? wish;
    update();
  }

  function update() {
    const all = frame?.length ?? 1;
    const span: Span = spanOf(wish, all);
    const isWhole = length() >= all;
    lanes.move(span);
    Object.assign(position, { max: all - length(), valueAsNumber: span[0], disabled: isWhole });
    cycles.value = `cycles ${span.map((cycle) => grouped(Math.round(cycle))).join(" to ")}`;
    zoomOut.ariaDisabled = whole.ariaDisabled = String(isWhole);
    zoomIn.ariaDisabled = String(length() <= SHORTEST);
    allLanes.hidden = !wish.tiles;
    critical.checked = wish.critical;
    critical.disabled = !!frame?.findings.length;
    path.title = critical.disabled ? "A run that failed has no critical path." : "";
  }

  /** Shows what is selected elsewhere. */
  function mark(nodes: string[]) {
    if (JSON.stringify(nodes) === JSON.stringify(selected)) return;
    lanes.mark((selected = nodes));
    followSelection();
  }

  function followSelection() {
    const barrier = frame?.barriers.find(({ node }) => node && selected.includes(node))?.name;
    if (barrier && barrier !== wish.barrier) ask({ barrier });
  }

  return {
    element: root,
    show,
    mark,
    seek: (cycle: number | null) => lanes.seek(cycle),
    refresh: () => ask({}),
    close: () => sizer.disconnect(),
  };
}
