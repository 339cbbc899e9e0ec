// The list of barriers, each with its switch. The chosen one opens to its code and its hazard.
import { grouped, make } from "../dom";
import type { Reply } from "../line";
import type { Barrier, Excerpt, Finding, Frame, Hazard } from "./types";

export interface Actions {
  choose(name: string | null): void;
  flip(name: string, on: boolean): void;
  guard(name: string): Promise<Reply<Hazard>>;
}

export function findingCard({ code, message, place, notes }: Finding) {
  const head = make("p", {}, make("b", {}, code), " ", make("small", {}, place));
  const rest = notes.map((note) => make("li", {}, note));
  const body = [head, make("p", {}, message), make("ul", {}, ...rest)];
  return make("div", { className: "tv-alarm" }, ...body);
}

export class BarrierList {
  private list = make("ul", { ariaLabel: "Barriers" });
  private note = make("p", {});
  element = make(
    "aside",
    { className: "tv-barriers" },
    make(
      "div",
      {},
      make("header", {}, make("b", {}, "Barriers"), make("span", {}, "cycles lost")),
      this.list,
      this.note,
    ),
  );
  private shown = "";

  constructor(private actions: Actions) {}

  show({ barriers, unlisted, code, window: { barrier: chosen } }: Frame) {
    const state = JSON.stringify([barriers, code, chosen]);
    if (state === this.shown) return;
    this.shown = state;
    const controls = () => [...this.list.querySelectorAll("button")];
    const focused = controls().indexOf(document.activeElement as HTMLButtonElement);
    this.list.replaceChildren(
      ...barriers.map((each) => this.row(each, each.name === chosen ? code : undefined)),
    );
    controls()[focused]?.focus({ preventScroll: true });
    const more = unlisted ? `${grouped(unlisted)} more cost less.` : "";
    this.note.textContent = barriers.length ? more : "This design has no barrier.";
    this.reveal();
  }

  /** Within the list alone, so that the notebook stays where it is. */
  private reveal() {
    const open = this.list.querySelector<HTMLElement>("li:has(> section)");
    const box = this.list.parentElement!;
    if (!open) return;
    const top = open.offsetTop - this.list.offsetTop;
    const least = open.offsetTop + open.offsetHeight - box.clientHeight;
    box.scrollTop = Math.min(Math.max(box.scrollTop, least), top);
  }

  private row(barrier: Barrier, code?: Excerpt[]) {
    const { name, on, obstacle, lost, share } = barrier;
    const toggle = make("button", {
      role: "switch",
      ariaLabel: name,
      ariaChecked: String(on),
      ariaDisabled: String(!!obstacle),
      title: obstacle || `Run again ${on ? "without" : "with"} it`,
      onclick: () => (obstacle ? this.actions.choose(name) : this.actions.flip(name, !on)),
    });
    const title = make(
      "button",
      { ariaExpanded: String(!!code), onclick: () => this.actions.choose(code ? null : name) },
      make("span", { title: name }, name),
      make("small", {}, on ? grouped(lost) : "off"),
    );
    title.style.setProperty("--share", `${100 * share}%`);
    return make("li", {}, toggle, title, ...(code ? [this.details(barrier, code)] : []));
  }

  private details({ name, summary, place, line, obstacle }: Barrier, code: Excerpt[]) {
    const hazard = make("div", { role: "status" }, obstacle || "Running the design without it…");
    if (!obstacle) {
      this.actions.guard(name).then(({ answer, refusal }) => {
        const cards = answer?.findings.map(findingCard) ?? [];
        hazard.replaceChildren(make("p", {}, answer?.summary ?? refusal), ...cards);
      });
    }
    return make(
      "section",
      { ariaLabel: `About ${name}` },
      make("p", {}, `${summary[0]!.toUpperCase()}${summary.slice(1)}.`),
      make("h4", {}, obstacle ? "Why it has no switch" : "What it guards"),
      hazard,
      ...(place ? [make("h4", {}, "Its line ", make("small", {}, place))] : []),
      ...(line ? [excerpt([[line, false]])] : []),
      ...(code.length ? [make("h4", {}, "As the chip runs it"), ...code.map(excerpt)] : []),
    );
  }
}

function excerpt(lines: Excerpt) {
  const halved = (text: string) => text.replace(/^ +/, (indent) => indent.slice(indent.length / 2));
  const rows = lines.map(([text, isOwn]) => make(isOwn ? "mark" : "span", {}, halved(text)));
  return make("pre", { tabIndex: 0 }, make("code", {}, ...rows));
}
