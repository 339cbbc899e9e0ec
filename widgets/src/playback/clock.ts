import { clamp } from "../clamp";

/** The cycle that every view shows. While it is null, the pictures are as Python drew them. */
export class Clock {
  cycle: number | null = null;
  end = 0;
  private listeners = new Set<() => void>();

  seek(cycle: number | null) {
    this.cycle = cycle === null ? null : clamp(cycle, 0, this.end);
    for (const listener of this.listeners) listener();
  }

  subscribe(listener: () => void) {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }
}
