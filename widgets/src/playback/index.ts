// Plays a run on whatever pictures are under a root. The Studio, the Player and reports share it.
import { clamp } from "../clamp";
import { Clock } from "./clock";
import { Film } from "./film";
import { Panel } from "./panel";
import type { Ask, Opening } from "./protocol";
import { Stage } from "./stage";
import { scrub } from "./timeline";
import { Transport } from "./transport";

// In seconds, at normal speed.
const BEAT = 1.2;
const LONGEST_LULL = 1.2;
const QUICKEST_RUN = 8;
const LONGEST_TICK = 0.25; // a hidden page gets no ticks, and should not leap when it is shown

export class Playback {
  readonly clock = new Clock();
  private transport = new Transport(this);
  private buffers: Panel;
  private stage: Stage;
  private film?: Film;
  private opening?: Promise<Film | undefined>;
  private request = 0;
  private isFetching = false;
  private listening = new AbortController();

  constructor(
    private root: HTMLElement,
    private ask: Ask,
  ) {
    this.stage = new Stage(root);
    this.buffers = new Panel(ask, () => this.ringChoice());
    this.clock.subscribe(() => this.draw());
    const options = { signal: this.listening.signal, capture: true };
    root.addEventListener("click", (event) => this.pick(event.target as Element), options);
    root.addEventListener(
      "pointerdown",
      (event) => this.bar.disabled || scrub(event, this.clock, (cycle) => this.seek(cycle)),
      options,
    );
    this.load(null);
  }

  get bar() {
    return this.transport.element;
  }

  get panel() {
    return this.buffers.element;
  }

  /** Begins again with a run of `end` cycles, or with none. Nothing is fetched until it is used. */
  load(end: number | null) {
    this.film = this.opening = undefined;
    this.clock.end = end ?? 0;
    this.transport.reset(end);
    this.seek(null);
  }

  dispose() {
    this.load(null);
    this.listening.abort();
  }

  seek(cycle: number | null) {
    this.pause();
    this.clock.seek(cycle);
  }

  get isPlaying() {
    return this.request !== 0;
  }

  toggle() {
    if (this.request) this.seek(Math.floor(this.clock.cycle!));
    else this.play();
  }

  play(loops = false) {
    const { clock, transport } = this;
    if (this.bar.disabled) return;
    this.seek(clock.cycle === clock.end ? 0 : (clock.cycle ?? 0));
    let before = performance.now();
    const tick = (now: number) => {
      const seconds = clamp((now - before) / 1000, 0, LONGEST_TICK) * transport.speed;
      before = now;
      this.request = requestAnimationFrame(tick);
      if (clock.cycle !== clock.end) clock.seek(this.advanced(clock.cycle!, seconds));
      else if (loops) clock.seek(0);
      else this.seek(clock.end);
    };
    this.request = requestAnimationFrame(tick);
    transport.setPlaying(true);
  }

  /** To the next or the previous cycle at which anything changes. */
  async step(direction: 1 | -1) {
    if (this.bar.disabled) return;
    this.pause();
    const film = await this.open();
    const within = () => Math.max((this.clock.cycle ?? 0) - (direction < 0 ? 0.5 : 0), 0);
    while (film?.lacks(within())) await film.fetch(within());
    if (film && film === this.film) this.seek(film.gapAt(within())[direction < 0 ? 0 : 1]);
  }

  /** Shows the values of a fifo, link or buffer, if it has any. */
  async inspect(node: string) {
    const film = await this.open();
    const pools = film?.opening.cast.pools ?? [];
    const own = pools.findIndex(({ nodes }) => nodes[0] === node);
    const pool = own < 0 ? pools.findIndex(({ nodes }) => nodes.includes(node)) : own;
    const shown = pools[this.buffers.choice?.[0] ?? -1];
    if (pool >= 0 && !shown?.nodes.includes(node)) this.openBuffer(film!, pool, 0);
  }

  /** Whether it was one of playback's keys. */
  key({ key, target }: { key: string; target: EventTarget | null }) {
    const control = (target as Element).closest(
      "button, select, textarea, input:not([type=range])",
    );
    if (this.bar.disabled || (control && (key === " " || control.tagName !== "BUTTON")))
      return false;
    const action = {
      " ": () => this.toggle(),
      ",": () => this.step(-1),
      ".": () => this.step(1),
      Home: () => this.seek(0),
      End: () => this.seek(this.clock.end),
    }[key];
    action?.();
    return !!action;
  }

  private pause() {
    if (!this.request) return;
    cancelAnimationFrame(this.request);
    this.request = 0;
    this.transport.setPlaying(false);
  }

  /** Time passes evenly, except that a long stretch with no event is hurried through. */
  private advanced(cycle: number, seconds: number) {
    if (!this.film) return cycle;
    const [from, to] = this.film.gapAt(cycle);
    const hurried = Math.min(cycle + (seconds * (to - from)) / LONGEST_LULL, to);
    return Math.max(cycle + (seconds * this.film.opening.beat) / BEAT, hurried);
  }

  private open() {
    if (!this.opening) {
      const asked: Promise<Film | undefined> = (this.opening = this.ask({ want: "opening" }).then(
        (reply) => (asked === this.opening ? this.begin(reply) : undefined),
      ));
    }
    return this.opening;
  }

  private begin({ answer, refusal }: Awaited<ReturnType<Ask>>): Film | undefined {
    if (!answer) {
      this.load(this.clock.end);
      this.transport.complain(refusal?.message ?? "");
      return;
    }
    const { end, beat } = answer as Opening;
    this.transport.reset(end);
    this.film = new Film(answer as Opening, this.ask);
    this.transport.offer(((end / beat) * BEAT) / QUICKEST_RUN);
    this.draw();
    return this.film;
  }

  private draw() {
    const [{ cycle }, film] = [this.clock, this.film];
    const frame = cycle === null ? undefined : film?.frameAt(cycle);
    this.transport.show(cycle, frame);
    if (cycle === null) {
      this.stage.clear();
      this.buffers.close();
    } else if (film && frame) {
      this.stage.show(frame);
      this.buffers.show(frame);
      this.fetchAround(film, cycle);
    } else {
      this.open();
    }
  }

  /** Chapters that would pass in under a second are played from the samples. */
  private fetchAround(film: Film, cycle: number) {
    const ahead = this.request ? (this.transport.speed * film.opening.beat) / BEAT : 0;
    const [first, stop] = film.chapterAround(cycle);
    const wanted = [cycle, cycle + ahead].find((each) => film.lacks(each));
    if (wanted === undefined || ahead > stop - first || this.isFetching) return;
    this.isFetching = true;
    film.fetch(wanted).then(() => {
      this.isFetching = false;
      this.draw();
    });
  }

  private async pick(target: Element) {
    const mark = target.closest<SVGElement>("[data-opens], [data-buffer]");
    const film = mark && !this.bar.disabled && (await this.open());
    if (!film) return;
    const [pool, slot] = (mark.dataset.opens ?? mark.dataset.buffer!).split(" ").map(Number);
    this.openBuffer(film, pool!, slot!);
  }

  private openBuffer(film: Film, pool: number, slot: number) {
    if (this.clock.cycle === null) this.seek(this.clock.end);
    this.buffers.open(film.frameAt(this.clock.cycle!), pool, slot);
  }

  private ringChoice() {
    const key = this.buffers?.choice?.join(" ");
    const wanted = `[data-opens="${key}"], [data-buffer="${key}"]`;
    for (const mark of this.root.querySelectorAll(`.tv-opened, ${wanted}`)) {
      mark.classList.toggle("tv-opened", mark.matches(wanted));
    }
  }
}
