// The picture, and over its cells a veil for playback and a ring for the pointer.
import { clamp } from "../clamp";
import { make } from "./dom";
import { type Frame, cellOfVisit } from "./frame";

const VEILED = 225;
const MOVES: Record<string, [number, number]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

export class Stage {
  private picture = make("div", {});
  private veil = make("canvas", {});
  private cursor = make("i", { className: "tv-visit", hidden: true });
  private ring = make("i", { hidden: true });
  private cells = make(
    "div",
    { className: "tv-cells", tabIndex: 0, role: "application", ariaLabel: "Elements" },
    this.veil,
    this.cursor,
    this.ring,
  );
  element = make("div", { className: "tv-picture" }, make("div", {}, this.picture, this.cells));
  private frame!: Frame;
  private pointed?: number;
  private pointer?: PointerEvent;

  constructor(
    private onPoint: (cell?: number) => void,
    onPick: (cell?: number) => void,
  ) {
    this.cells.onpointermove = (event) => this.follow(event);
    this.cells.onpointerleave = this.cells.onblur = () => this.follow();
    this.cells.onclick = (event) => onPick(this.cellAt(event));
    this.cells.onkeydown = (event) => {
      const [move, { across }, at] = [MOVES[event.key], this.frame, this.pointed];
      if (event.key === "Enter" && !event.shiftKey) onPick(at);
      if (!move) return;
      event.preventDefault();
      this.point(
        at === undefined
          ? 0
          : this.cell(Math.floor(at / across) + move[0], (at % across) + move[1]),
      );
    };
    new ResizeObserver(() => this.align()).observe(this.picture);
  }

  show(frame: Frame) {
    this.frame = frame;
    this.picture.innerHTML = frame.svg;
    this.align();
    this.follow(this.pointer);
  }

  /** Veils all that is first visited after `step`, or whose time is. With none, all shows. */
  reveal(step?: number, times?: ArrayLike<number>) {
    const { first, visits, across, down } = this.frame;
    [this.veil.width, this.veil.height] = [across, down];
    this.place(
      this.cursor,
      step === undefined || times ? undefined : cellOfVisit(this.frame, step),
    );
    // Off the page, as while another picture takes its place, the veil has no colour.
    if (step === undefined || !this.veil.isConnected) return;
    const image = new ImageData(across, down);
    const paper = getComputedStyle(this.veil).color.match(/\d+/g)!.slice(0, 3).map(Number);
    const pixel = [...paper, VEILED];
    first.forEach((when, cell) => {
      if (times ? times[cell]! > step : visits[cell] && when > step)
        image.data.set(pixel, 4 * cell);
    });
    this.veil.getContext("2d")!.putImageData(image, 0, 0);
  }

  private follow(pointer?: PointerEvent) {
    this.pointer = pointer;
    this.point(pointer && this.cellAt(pointer));
  }

  private point(cell?: number) {
    this.pointed = cell;
    this.place(this.ring, cell);
    this.onPoint(cell);
  }

  private align() {
    const area = this.picture.querySelector("[data-cells]")?.getBoundingClientRect();
    if (!area) return;
    const { left, top } = this.picture.getBoundingClientRect();
    setBox(this.cells, [area.left - left, area.top - top, area.width, area.height], "px");
  }

  private place(mark: HTMLElement, cell?: number) {
    mark.hidden = cell === undefined;
    if (cell === undefined) return;
    const { across, down } = this.frame;
    const [wide, high] = [100 / across, 100 / down];
    setBox(mark, [(cell % across) * wide, Math.floor(cell / across) * high, wide, high], "%");
  }

  private cellAt({ clientX, clientY }: MouseEvent) {
    const { left, top, width, height } = this.cells.getBoundingClientRect();
    const { across, down } = this.frame;
    return this.cell(((clientY - top) / height) * down, ((clientX - left) / width) * across);
  }

  private cell(row: number, column: number) {
    const { across, down } = this.frame;
    const held = (at: number, count: number) => clamp(Math.floor(at), 0, count - 1);
    return held(row, down) * across + held(column, across);
  }
}

function setBox(element: HTMLElement, box: number[], unit: string) {
  const [left, top, width, height] = box.map((length) => length + unit);
  Object.assign(element.style, { left, top, width, height });
}
