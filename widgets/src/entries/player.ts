import type { RenderProps } from "@anywidget/types";
import type { Ask } from "../playback/protocol";
import { openTheatre } from "../playback/theatre";
import { make } from "../small/dom";

function render({ model, el }: RenderProps) {
  const { html, end, play } = JSON.parse(model.get("_show"));
  const waiting = new Map<string, (reply: Awaited<ReturnType<Ask>>) => void>();
  const ask: Ask = (query) =>
    new Promise((resolve) => {
      const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
      waiting.set(id, resolve);
      try {
        model.send({ id, query });
      } catch {
        resolve({ refusal: { message: "The kernel has gone. Run the cell again." } });
      }
    });
  function hear({ id, reply }: { id: string; reply: string }) {
    waiting.get(id)?.(JSON.parse(reply));
    waiting.delete(id);
  }

  const root = el.appendChild(make("div", { className: "tileviz-player", innerHTML: html }));
  const playback = openTheatre(root, ask, end);
  const follow = () => {
    if (model.get("cycle") !== playback.clock.cycle) playback.seek(model.get("cycle"));
  };
  model.on("msg:custom", hear);
  model.on("change:cycle", follow);
  follow();
  if (play) playback.play(true);
  const unsubscribe = playback.clock.subscribe(() => {
    const { cycle } = playback.clock;
    if (playback.isPlaying || (cycle !== null && !Number.isInteger(cycle))) return;
    model.set("cycle", cycle);
    model.save_changes();
  });
  return () => {
    unsubscribe();
    playback.dispose();
    model.off("msg:custom", hear);
    model.off("change:cycle", follow);
  };
}

export default { render };
