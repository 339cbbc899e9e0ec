import type { RenderProps } from "@anywidget/types";
import { frame, make, save } from "../small/dom";

const PIECE = 4 << 20;

function render({ model, el }: RenderProps) {
  const status = make("p", { role: "status" });
  const chooser = make("input", { type: "file", accept: ".zip", hidden: true, onchange: upload });
  const buttons = [
    make("button", { onclick: download }, "Download my work"),
    make("button", { onclick: () => chooser.click() }, "Take back my work…"),
  ];
  for (const button of buttons) button.style.cssText = "border: var(--line); color: var(--ink)";
  let asked = false; // a widget may be shown twice, and only the view that asked should download

  function download() {
    // The notebook's own shortcut is the one way to save it that a widget has.
    const modifier = navigator.platform.startsWith("Mac") ? "metaKey" : "ctrlKey";
    const chord = { key: "s", keyCode: 83, [modifier]: true, bubbles: true, cancelable: true };
    el.dispatchEvent(new KeyboardEvent("keydown", chord));
    status.textContent = "Saving and packing…";
    asked = true;
    model.send({ ask: "download" });
  }

  async function upload() {
    const whole = await chooser.files?.[0]?.arrayBuffer();
    if (!whole) return;
    chooser.value = "";
    status.textContent = "Unpacking…";
    for (let at = 0; at === 0 || at < whole.byteLength; at += PIECE) {
      const request = { ask: "restore", first: at === 0, last: at + PIECE >= whole.byteLength };
      model.send(request, undefined, [whole.slice(at, at + PIECE)]);
    }
  }

  function hear({ say, name }: { say: string; name?: string }, buffers: DataView[]) {
    status.textContent = say;
    if (name && asked) save(name, buffers as BlobPart[]);
    asked = false;
  }

  const bar = make("div", { className: "tv-bar" }, ...buttons, chooser, status);
  bar.style.cssText = "gap: 8px; border: 0";
  el.append(frame("Keep my work", bar));
  model.on("msg:custom", hear);
  return () => model.off("msg:custom", hear);
}

export default { render };
