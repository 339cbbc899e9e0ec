// Sends wishes to tileviz/widgets/exploring.py. While one is being granted, only the newest waits.
import type { AnyModel } from "@anywidget/types";

interface Wish {
  at: number[];
  open?: boolean;
}

export function asking(model: AnyModel, root: HTMLElement, refusal: HTMLElement) {
  let sent: number | null = null;
  let waiting: Wish | null = null;

  function send() {
    root.ariaBusy = String(!!waiting);
    sent = waiting && Math.floor(Math.random() * 2 ** 32);
    if (waiting) model.send({ id: sent, ...waiting });
    waiting = null;
  }

  function hear() {
    const reply: { id: number; refusal?: string } = JSON.parse(model.get("_reply"));
    if (reply.id !== sent) return;
    refusal.textContent = reply.refusal ?? "";
    send();
  }

  model.on("change:_reply", hear);
  return {
    ask(wish: Wish) {
      waiting = wish;
      if (sent === null) send();
    },
    isIdle: () => sent === null,
    stop: () => model.off("change:_reply", hear),
  };
}
