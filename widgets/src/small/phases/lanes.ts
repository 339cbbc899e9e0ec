// Python's picture of the lanes. A gesture moves it at once, and a sharp one follows.
import { clamp } from "../../clamp";
import { grouped } from "../../words";
import { make } from "../dom";
import { type Frame, type Lane, type Span, spanOf } from "./types";

export const MARGIN = 12; // around a Picture
const RULER = 18;
const SLACK = 4; // pixels that a click may slip
const HINT = "Drag to pan. Double-click, pinch or Ctrl-scroll to zoom. Click a barrier or a token.";

interface Gestures {
  /** `about` is the share of the window that stays where it is. */
  zoom(factor: number, about: number): void;
  /** By a share of the window. */
  pan(share: number): void;
  pickLane(lane: Lane): void;
  pickBarrier(name: string): void;
  pickCycle(cycle: number): void;
}

export class Lanes {
  private picture = make("div", {});
  private ruler = make("div", { className: "tv-ruler", ariaHidden: "true" });
  private cursor = make("i", { className: "tv-now", hidden: true });
  element = make(
    "div",
    { className: "tv-lanes", tabIndex: 0, role: "application", ariaLabel: "Timeline" },
    this.picture,
    this.ruler,
    this.cursor,
  );
  status = make("p", { className: "tv-status", role: "status" }, HINT);
  private frame?: Frame;
  private span: Span = [0, 1];
  private cycle: number | null = null;
  private nodes: string[] = [];
  private pointed = -1;
  private drag?: { x: number; isMoving: boolean };

  constructor(private gestures: Gestures) {
    const { element } = this;
    element.onpointerdown = ({ button, clientX }) => {
      if (!button) this.drag = { x: clientX, isMoving: false };
    };
    element.onpointermove = (event) => this.follow(event);
    element.onpointerup = (event) => {
      if (this.drag && !this.drag.isMoving) this.pick(event);
      this.drag = undefined;
    };
    element.onpointerleave = element.onblur = () => this.point(-1);
    element.ondblclick = (event) => gestures.zoom(1 / 3, this.shareAt(event));
    element.onkeydown = (event) => this.press(event);
    element.addEventListener("wheel", (event) => this.scroll(event), { passive: false });
  }

  show(frame: Frame) {
    this.frame = frame;
    this.picture.innerHTML = frame.svg;
    // This view has its own cursor, which follows the zoom.
    this.picture.querySelector("[data-timeline]")!.setAttribute("data-plot", "");
    this.plot.removeAttribute("data-timeline");
    this.labels.forEach((label, at) => label.classList.toggle("tv-band", !!frame.lanes[at]!.tiles));
    this.mark(this.nodes);
    this.copyRuler();
  }

  /** Shifts and stretches what is drawn, so that `span` fills the plot. */
  move(span: Span) {
    this.span = span;
    if (!this.frame) return;
    const [from, to] = spanOf(this.frame.window, this.frame.length);
    const [left, width] = [this.plot.x.baseVal.value, this.plot.width.baseVal.value];
    const scale = (to - from) / (span[1] - span[0]);
    const shift = left * (1 - scale) + (width * (from - span[0])) / (span[1] - span[0]);
    const clip = scale === 1 && !shift ? "" : `xywh(${left}px 0 ${width}px 10000px) view-box`;
    for (const moving of this.element.querySelectorAll("[data-moving]")) {
      moving.setAttribute("transform", `translate(${shift}) scale(${scale} 1)`);
      moving.parentElement!.style.clipPath = clip;
    }
    this.seek(this.cycle);
  }

  seek(cycle: number | null) {
    this.cycle = cycle;
    const share = cycle === null ? -1 : (cycle - this.span[0]) / (this.span[1] - this.span[0]);
    this.cursor.hidden = !this.frame || share < 0 || share > 1;
    if (this.cursor.hidden) return;
    const [plot, all] = [this.plot.getBoundingClientRect(), this.element.getBoundingClientRect()];
    const [x, y] = [plot.left - all.left + share * plot.width, plot.top - all.top];
    Object.assign(this.cursor.style, { translate: `${x}px ${y}px`, height: `${plot.height}px` });
  }

  mark(nodes: string[]) {
    this.nodes = nodes;
    for (const label of this.labels) {
      label.classList.toggle("tv-selected", nodes.includes(label.dataset.node!));
    }
  }

  /** A copy lies over the axis, and stays in sight when the lanes scroll. */
  private copyRuler() {
    const whole = this.picture.querySelector("svg")!;
    const { width, height } = whole.viewBox.baseVal;
    const top = this.plot.y.baseVal.value + this.plot.height.baseVal.value + 1;
    const copy = whole.cloneNode() as SVGSVGElement;
    copy.append(whole.querySelector("[data-ruler]")!.cloneNode(true));
    copy.setAttribute("viewBox", `${-MARGIN} ${top} ${width} ${RULER}`);
    for (const side of ["width", "height"]) copy.removeAttribute(side);
    this.ruler.style.height = `${(100 * (MARGIN + top + RULER)) / height}%`;
    this.ruler.replaceChildren(copy);
  }

  private get plot() {
    return this.picture.querySelector<SVGRectElement>("[data-plot]")!;
  }

  private get labels() {
    return [...this.picture.querySelectorAll<SVGGElement>("[data-lane]")];
  }

  private shareAt({ clientX }: MouseEvent) {
    const { left, width } = this.plot.getBoundingClientRect();
    return (clientX - left) / width;
  }

  private cycleAt(share: number) {
    return this.span[0] + share * (this.span[1] - this.span[0]);
  }

  private laneAt({ clientY }: MouseEvent) {
    const boxes = this.labels.map((label) => label.getBoundingClientRect());
    return boxes.findIndex(({ top, bottom }) => top <= clientY && clientY <= bottom);
  }

  private follow(event: PointerEvent) {
    const { drag } = this;
    if (!this.frame) return;
    if (!drag || !event.buttons) return this.point(this.laneAt(event), this.shareAt(event));
    if (!drag.isMoving && Math.abs(event.clientX - drag.x) < SLACK) return;
    this.element.setPointerCapture(event.pointerId);
    this.gestures.pan((drag.x - event.clientX) / this.plot.getBoundingClientRect().width);
    this.drag = { x: event.clientX, isMoving: true };
  }

  private pick(event: PointerEvent) {
    const barrier = (event.target as Element).closest<SVGElement>("[data-barrier]");
    const [share, lane] = [this.shareAt(event), this.frame!.lanes[this.laneAt(event)]];
    if (barrier) this.gestures.pickBarrier(barrier.dataset.barrier!);
    else if (share < 0 && lane) this.gestures.pickLane(lane);
    else if (share >= 0 && share <= 1) this.gestures.pickCycle(Math.round(this.cycleAt(share)));
  }

  /** A plain scroll belongs to the notebook. */
  private scroll(event: WheelEvent) {
    const { deltaX, deltaY, deltaMode } = event;
    const pixels = deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (event.ctrlKey || event.metaKey) {
      const steps = clamp((deltaY * pixels) / 50, -1, 1);
      this.gestures.zoom(1.6 ** steps, this.shareAt(event));
    } else if (Math.abs(deltaX) > Math.abs(deltaY)) {
      this.gestures.pan((deltaX * pixels) / this.plot.getBoundingClientRect().width);
    } else return;
    event.preventDefault();
  }

  private press(event: KeyboardEvent) {
    const { gestures, pointed } = this;
    const lanes = this.frame?.lanes ?? [];
    const action = {
      "+": () => gestures.zoom(1 / 2, 0.5),
      "=": () => gestures.zoom(1 / 2, 0.5),
      "-": () => gestures.zoom(2, 0.5),
      ArrowLeft: () => gestures.pan(-0.2),
      ArrowRight: () => gestures.pan(0.2),
      ArrowUp: () => this.point(Math.max(pointed - 1, 0)),
      ArrowDown: () => this.point(Math.min(pointed + 1, lanes.length - 1)),
      Enter: () => lanes[pointed] && gestures.pickLane(lanes[pointed]),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || (event.shiftKey && event.key !== "+")) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  private point(at: number, share = -1) {
    const lane = this.frame?.lanes[(this.pointed = at)];
    this.labels.forEach((label, each) => label.classList.toggle("tv-pointed", each === at));
    if (!lane) return this.status.replaceChildren(HINT);
    const text = told(lane, share < 0 || share > 1 ? NaN : this.cycleAt(share));
    this.status.replaceChildren(make("b", {}, lane.label), " ", text);
  }
}

function told({ edges = [], words = [], summary, tiles }: Lane, cycle: number) {
  const at = edges.findIndex((edge) => edge > cycle) - 1;
  if (at < 0) return `${summary}${tiles ? ". Click its name to open it." : ""}`;
  const [start, end] = [edges[at]!, edges[at + 1]!];
  return `${words[at]}, from cycle ${grouped(start)} to ${grouped(end)} (${grouped(end - start)})`;
}
