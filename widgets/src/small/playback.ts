// Walks through the steps that are in view.
import { grouped } from "../words";
import { iconButton, make, setIcon } from "./dom";
import type { Frame } from "./frame";

const LONGEST_SECONDS = 12;
const SLOWEST_RATE = 5; // steps in a second

export class Playback {
  private button = iconButton("run", "Play", () => (this.request ? this.pause() : this.play()));
  private slider = make("input", { type: "range", ariaLabel: "Step" });
  private caption = make("output", { ariaLive: "off" });
  element = make(
    "div",
    { className: "tv-bar tv-playback" },
    this.button,
    this.slider,
    this.caption,
  );
  private request = 0;
  private noun = "";
  private span = { low: 0, high: 0 };

  constructor(private reveal: (step?: number) => void) {
    this.slider.oninput = () => {
      this.pause();
      this.go(this.slider.valueAsNumber);
    };
  }

  reset({ first, visits, steps, wish, pattern }: Frame) {
    this.pause();
    const seen = wish.region ? first.filter((_, cell) => visits[cell]) : [];
    this.span = seen.length
      ? { low: Math.min(...seen), high: Math.max(...seen) }
      : { low: 0, high: steps - 1 };
    this.noun = wish.tensor ? "box" : pattern ? "visit" : "address";
    // One place past the last step shows the picture as it is.
    Object.assign(this.slider, { min: this.span.low, max: this.span.high + 1 });
    this.go(this.span.high + 1);
  }

  pause() {
    cancelAnimationFrame(this.request);
    this.request = 0;
    setIcon(this.button, "run", "Play");
  }

  private play() {
    const { low, high } = this.span;
    const from = this.slider.valueAsNumber > high ? low : this.slider.valueAsNumber;
    const rate = Math.max((high - low) / LONGEST_SECONDS, SLOWEST_RATE);
    const began = performance.now();
    const tick = () => {
      const step = from + Math.floor((rate * (performance.now() - began)) / 1000);
      this.go(step);
      if (step > high) this.pause();
      else this.request = requestAnimationFrame(tick);
    };
    setIcon(this.button, "pause", "Pause");
    tick();
  }

  private go(step: number) {
    const { low, high } = this.span;
    this.slider.valueAsNumber = step;
    const which = step > high ? `${grouped(low)} to ${grouped(high)}` : grouped(step);
    this.caption.value = `${this.noun} ${which}`;
    this.reveal(step > high ? undefined : step);
  }
}
