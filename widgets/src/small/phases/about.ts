// The chosen barrier: what it cost, what really happens without it, and its code.
import { iconButton, make } from "../dom";
import type { Reply } from "../line";
import type { Barrier, Excerpt, Finding, Frame, Hazard } from "./types";

/** The first of some findings. */
export function alarm([first, ...others]: Finding[]) {
  if (!first) return [];
  const more = others.length ? `, and ${others.length} more` : "";
  const head = [make("b", {}, first.code), " ", make("small", {}, first.place + more), " "];
  const notes = make("ul", {}, ...first.notes.map((note) => make("li", {}, note)));
  return [make("div", { className: "tv-alarm" }, make("p", {}, ...head, first.message), notes)];
}

export class About {
  element = make("section", { className: "tv-about", hidden: true });
  private shown = "";

  constructor(
    private guard: (name: string) => Promise<Reply<Hazard>>,
    private close: () => void,
  ) {}

  show({ barriers, code, caption, window, isLong }: Frame) {
    const barrier = barriers.find(({ name }) => name === window.barrier);
    const state = JSON.stringify([barrier, code, caption]);
    if (state === this.shown) return;
    this.shown = state;
    this.element.hidden = !barrier;
    if (!barrier) return this.element.replaceChildren();
    const { name, summary, place, line } = barrier;
    const closer = iconButton("close", "Close", this.close);
    const source = [make("h4", {}, "From ", make("small", {}, place)), excerpt([[line, false]])];
    const listing = [make("h4", {}, "As the chip runs it"), ...code.map(excerpt)];
    this.element.ariaLabel = `About ${name}`;
    this.element.replaceChildren(
      make("header", {}, make("p", {}, make("b", {}, name), ` ${summary}`), closer),
      make(
        "div",
        {},
        ...this.hazard(barrier, isLong),
        ...source.slice(0, line ? 2 : place ? 1 : 0),
      ),
      make("div", {}, ...(code.length ? listing : [])),
    );
    for (const mark of this.element.querySelectorAll<HTMLElement>("mark:first-of-type")) {
      const box = mark.closest("pre")!;
      box.scrollTop = mark.offsetTop - box.clientHeight / 3;
    }
  }

  private hazard({ name, obstacle }: Barrier, isLong: boolean) {
    if (obstacle) return [make("h4", {}, "Why it has no switch"), make("p", {}, obstacle)];
    const outcome = make("div", { role: "status", tabIndex: -1 });
    const find = async () => {
      outcome.replaceChildren("Running the design without it…");
      const { answer, refusal } = await this.guard(name);
      const summary = make("p", {}, answer?.summary ?? refusal);
      outcome.replaceChildren(summary, ...alarm(answer?.findings ?? []));
    };
    const onclick = () => {
      outcome.focus({ preventScroll: true }); // or the next key would reach the notebook
      find();
    };
    const label = "Run the design without it. That may take a while.";
    if (isLong) outcome.append(make("button", { className: "tv-action", onclick }, label));
    else find();
    return [make("h4", {}, "What it guards"), outcome];
  }
}

function excerpt(lines: Excerpt) {
  const halved = (text: string) => text.replace(/^ +/, (indent) => indent.slice(indent.length / 2));
  const rows = lines.map(([text, isOwn]) => make(isOwn ? "mark" : "span", {}, halved(text)));
  return make("pre", { tabIndex: 0 }, make("code", {}, ...rows));
}
