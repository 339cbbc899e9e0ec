// The list of barriers, each with its switch and what it cost.
import { clamp } from "../../clamp";
import { grouped } from "../../words";
import { make } from "../dom";
import type { Barrier, Frame } from "./types";

const COMPACT = { notation: "compact", maximumSignificantDigits: 3 } as const;
const brief = (count: number) => count.toLocaleString("en", count < 1e6 ? {} : COMPACT);

interface Actions {
  choose(name: string | null): void;
  flip(name: string, on: boolean): void;
}

export class BarrierList {
  private list = make("ul", { ariaLabel: "Barriers" });
  private note = make("p", {});
  private head = make("header", {}, make("b", {}, "Barriers"), make("span", {}, "cycles lost"));
  private box = make("div", {}, this.head, this.list, this.note);
  element = make("aside", { className: "tv-barriers" }, this.box);
  private shown = "";

  constructor(private actions: Actions) {}

  show({ barriers, unlisted, window: { barrier: chosen } }: Frame) {
    const state = JSON.stringify([barriers, chosen]);
    if (state === this.shown) return;
    this.shown = state;
    const controls = () => [...this.list.querySelectorAll("button")];
    const focused = controls().indexOf(document.activeElement as HTMLButtonElement);
    this.list.replaceChildren(...barriers.map((each) => this.row(each, each.name === chosen)));
    controls()[focused]?.focus({ preventScroll: true });
    const more = unlisted ? `${grouped(unlisted)} more cost less.` : "";
    this.note.textContent = barriers.length ? more : "This design has no barrier.";
    this.reveal();
  }

  /** Within the list alone, so that the notebook stays where it is. */
  private reveal() {
    const row = this.list.querySelector<HTMLElement>("[aria-pressed=true]");
    if (!row) return;
    const least = row.offsetTop + row.offsetHeight - this.box.clientHeight;
    const most = row.offsetTop - this.head.offsetHeight;
    this.box.scrollTop = clamp(this.box.scrollTop, least, most);
  }

  private row({ name, detail, on, obstacle, lost, share }: Barrier, isChosen: boolean) {
    const toggle = make("button", {
      role: "switch",
      ariaLabel: name,
      ariaChecked: String(on),
      title: `Run again ${on ? "without" : "with"} it`,
      onclick: () => this.actions.flip(name, !on),
    });
    const title = make(
      "button",
      { ariaPressed: String(isChosen), onclick: () => this.actions.choose(isChosen ? null : name) },
      make("span", { title: name }, name, make("small", {}, detail && ` ${detail}`)),
      make("small", {}, on ? brief(lost) : "off"),
    );
    title.style.setProperty("--share", `${100 * share}%`);
    return make("li", {}, obstacle ? make("span", {}) : toggle, title);
  }
}
