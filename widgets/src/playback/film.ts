// A whole run. A long one is held as samples, and its chapters are fetched as they are wanted.
import { Frame, Reel, lastAtMost } from "./frame";
import type { Ask, Opening, Packed } from "./protocol";

const CHAPTERS_KEPT = 4;

export class Film {
  private overview: Reel;
  private chapters = new Map<number, Reel | null>(); // null for one that cannot be had
  private fetching?: Promise<void>;

  constructor(
    readonly opening: Opening,
    private ask: Ask,
  ) {
    const { reel, samples } = opening;
    this.overview = new Reel(reel, samples.length ? samples : undefined);
  }

  /** Where only samples are at hand, it is the frame of the last sample before `cycle`. */
  frameAt(cycle: number) {
    const { opening, overview } = this;
    const exact = this.exactAt(cycle);
    if (exact) return new Frame(opening, exact, cycle, false);
    return new Frame(opening, overview, opening.samples[lastAtMost(opening.samples, cycle)]!, true);
  }

  /** The cycles between which nothing changes, as far as is known. */
  gapAt(cycle: number): [from: number, to: number] {
    const exact = this.exactAt(cycle);
    const { moments } = exact ?? this.overview;
    const at = lastAtMost(moments, cycle);
    const [first, stop] = exact ? this.chapterAround(cycle) : [0, this.opening.end];
    return [Math.max(moments[at]!, first), Math.min(moments[at + 1] ?? stop, stop)];
  }

  chapterAround(cycle: number): [first: number, stop: number] {
    const { chapters, end } = this.opening;
    const number = lastAtMost(chapters, cycle);
    return [chapters[number]!, chapters[number + 1] ?? end];
  }

  lacks(cycle: number) {
    const { samples, chapters } = this.opening;
    return samples.length > 0 && !this.chapters.has(lastAtMost(chapters, cycle));
  }

  /** One request is under way at a time, so that a drag does not pile them up. */
  fetch(cycle: number) {
    const number = lastAtMost(this.opening.chapters, cycle);
    this.fetching ??= this.ask({ want: "chapter", number }).then(({ answer }) => {
      this.chapters.set(number, answer ? new Reel(answer as Packed) : null);
      if (this.chapters.size > CHAPTERS_KEPT) this.chapters.delete([...this.chapters.keys()][0]!);
      this.fetching = undefined;
    });
    return this.fetching;
  }

  private exactAt(cycle: number) {
    const { samples, chapters } = this.opening;
    return samples.length ? this.chapters.get(lastAtMost(chapters, cycle)) : this.overview;
  }
}
