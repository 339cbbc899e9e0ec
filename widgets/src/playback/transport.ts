// The bar of controls: play, step, scrub, and the cycle that is shown.
import { iconButton, make, setIcon } from "../small/dom";
import { grouped } from "../words";
import type { Frame } from "./frame";
import { say } from "./marks";

interface Controls {
  toggle(): void;
  step(direction: 1 | -1): void;
  seek(cycle: number | null): void;
}

export class Transport {
  private play = iconButton("run", "Play", () => this.controls.toggle());
  private back = iconButton("left", "Previous event", () => this.controls.step(-1));
  private next = iconButton("right", "Next event", () => this.controls.step(1));
  private stop = iconButton("stop", "Stop playback", () => this.controls.seek(null));
  private slider = make("input", { type: "range", ariaLabel: "Position in the run", min: "0" });
  private cycle = make("input", { ariaLabel: "Cycle", inputMode: "numeric", placeholder: "–" });
  private length = make("span", {}, "");
  private note = make("small", { className: "tv-sampled", hidden: true }, "sampled");
  private speeds = make("select", { ariaLabel: "Speed", title: "Speed" });
  element = make(
    "fieldset",
    { className: "tv-transport", ariaLabel: "Playback" },
    ...[this.play, this.back, this.next, this.stop, this.slider, this.note],
    make("label", {}, "cycle", this.cycle, this.length),
    this.speeds,
  );

  constructor(private controls: Controls) {
    this.note.title = "This is the nearest cycle at hand. The events around it are not loaded.";
    this.slider.oninput = () => controls.seek(this.slider.valueAsNumber);
    this.cycle.onfocus = () => this.cycle.select();
    this.cycle.onchange = () => {
      const typed = Number(this.cycle.value.replaceAll(/[,\s_]/g, ""));
      this.cycle.blur();
      this.slider.focus();
      controls.seek(Number.isNaN(typed) ? this.slider.valueAsNumber : Math.floor(typed));
    };
    this.offer(1);
  }

  get speed() {
    return Number(this.speeds.value);
  }

  reset(end: number | null) {
    this.element.disabled = end === null;
    this.slider.max = String(end ?? 0);
    this.cycle.style.width = `${Math.max(grouped(end ?? 0).length, 4) + 2}ch`;
    say(this.length, end === null ? "" : `of ${grouped(end)}`);
  }

  /** Powers of four, up to the first that is `fastest` or more. */
  offer(fastest: number) {
    const chosen = this.speed || 1;
    const speeds = [1 / 16, 1 / 4, 1, 4];
    while (speeds.at(-1)! < fastest) speeds.push(4 * speeds.at(-1)!);
    const name = (speed: number) => `${speed < 1 ? `1/${1 / speed}` : grouped(speed)}×`;
    this.speeds.replaceChildren(...speeds.map((speed) => new Option(name(speed), `${speed}`)));
    this.speeds.value = String(Math.min(chosen, speeds.at(-1)!));
  }

  complain(text: string) {
    say(this.length, text);
  }

  setPlaying(isPlaying: boolean) {
    setIcon(this.play, isPlaying ? "pause" : "run", isPlaying ? "Pause" : "Play");
  }

  show(cycle: number | null, frame?: Frame) {
    const shown = frame?.cycle ?? cycle;
    this.slider.valueAsNumber = cycle ?? 0;
    if (!this.cycle.matches(":focus")) this.cycle.value = shown === null ? "" : grouped(shown);
    this.note.hidden = !frame?.isSampled;
    this.stop.disabled = cycle === null;
  }
}
