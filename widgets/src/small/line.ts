// A small widget's line to Python. See tileviz/widgets/asking.py.
import type { AnyModel } from "@anywidget/types";

/** `refusal` is empty if all went well. */
export interface Reply<Answer = unknown> {
  answer?: Answer;
  refusal: string;
}

export function line(model: AnyModel, signal: AbortSignal) {
  const waiting = new Map<number, (reply: Reply<never>) => void>();
  watch(model, "_reply", signal, () => {
    const reply = JSON.parse(model.get("_reply"));
    waiting.get(reply?.id)?.(reply);
    waiting.delete(reply?.id);
  });
  return <Answer>(message: object) =>
    new Promise<Reply<Answer>>((resolve) => {
      const id = Math.random();
      waiting.set(id, resolve);
      try {
        model.send({ id, message });
      } catch {
        resolve({ refusal: "The kernel is gone. Run the cell again." });
      }
    });
}

/** Calls `listener` now, and whenever a trait changes. */
export function watch(model: AnyModel, trait: string, signal: AbortSignal, listener: () => void) {
  listener();
  model.on(`change:${trait}`, listener);
  signal.addEventListener("abort", () => model.off(`change:${trait}`, listener));
}

/** Has one wish with the kernel at a time. A drag's later ones wait, and only the last is sent. */
export class Wishes<Wish> {
  isBusy = false;
  private next?: Wish;

  constructor(
    private root: HTMLElement,
    private send: (wish: Wish) => Promise<Reply>,
    private settle: (refusal: string) => void,
  ) {}

  async make(wish: Wish) {
    this.next = wish;
    if (this.isBusy) return;
    this.isBusy = true;
    this.root.ariaBusy = "true";
    let refusal = "";
    for (let sent; sent !== this.next;) ({ refusal } = await this.send((sent = this.next)));
    this.isBusy = false;
    this.root.ariaBusy = "false";
    this.settle(refusal);
  }
}
