import type { RenderProps } from "@anywidget/types";
import type { Ask } from "../playback/protocol";
import { openTheatre } from "../playback/theatre";
import { make } from "../small/dom";
import { line, watch } from "../small/line";

function render({ model, el, signal }: RenderProps) {
  const { html, end, play } = JSON.parse(model.get("_show"));
  const send = line(model, signal);
  const ask: Ask = (query) =>
    send(query).then(({ answer, refusal }) => ({ answer, refusal: { message: refusal } }));
  const root = el.appendChild(make("div", { className: "tileviz-player", innerHTML: html }));
  const playback = openTheatre(root, ask, end);
  const { clock } = playback;

  watch(model, "cycle", signal, () => {
    if (model.get("cycle") !== clock.cycle) playback.seek(model.get("cycle"));
  });
  if (play) playback.play(true);
  const unsubscribe = clock.subscribe(() => {
    if (playback.isPlaying || !Number.isInteger(clock.cycle ?? 0)) return;
    model.set("cycle", clock.cycle);
    model.save_changes();
  });
  return () => {
    unsubscribe();
    playback.dispose();
  };
}

export default { render };
