// The values in one buffer, at the cycle that is shown.
import { iconButton, make } from "../small/dom";
import { grouped } from "../words";
import type { Frame, Slot } from "./frame";
import { say } from "./marks";
import type { Ask, Cast, Values } from "./protocol";

const MOST_LISTED = 256; // buffers of one pool

export class Panel {
  private title = make("strong", {}, "");
  private pools = make("select", { ariaLabel: "Pool" });
  private slots = make("select", { ariaLabel: "Buffer" });
  private status = make("p", {}, "");
  private picture = make("div", { className: "tv-held" });
  private dates = make("p", { className: "tv-dates" }, "");
  element = make(
    "section",
    { className: "tv-buffer", ariaLabel: "Buffer values", hidden: true },
    make(
      "header",
      {},
      this.title,
      iconButton("close", "Close buffer", () => this.close()),
    ),
    make("div", { className: "tv-which" }, this.pools, this.slots),
    ...[this.status, this.picture, this.dates],
  );
  private frame?: Frame;
  private held?: { key: string; since: number; until: number };
  private isAsking = false;

  constructor(
    private ask: Ask,
    private onChoice: () => void,
  ) {
    this.pools.onchange = () => this.open(this.frame!, Number(this.pools.value), this.choice![1]);
    this.slots.onchange = () => this.show(this.frame!);
  }

  get choice(): [pool: number, slot: number] | undefined {
    return this.element.hidden ? undefined : [Number(this.pools.value), Number(this.slots.value)];
  }

  open(frame: Frame, pool: number, slot: number) {
    const { pools }: Cast = frame.opening.cast;
    const { nodes, depth } = pools[pool]!;
    const kin = [...pools.keys()].filter((at) => pools[at]!.nodes[0] === nodes[0]);
    const slots = new Set([...Array(Math.min(depth, MOST_LISTED)).keys(), depth - 1]);
    this.pools.replaceChildren(...kin.map((at) => new Option(pools[at]!.place, `${at}`)));
    this.slots.replaceChildren(...[...slots].map((at) => new Option(`buffer ${at}`, `${at}`)));
    [this.pools.value, this.slots.value] = [`${pool}`, `${Math.min(slot, depth - 1)}`];
    this.slots.hidden = depth === 1;
    this.pools.disabled = kin.length === 1;
    say(this.title, nodes[0]!);
    this.element.hidden = false;
    this.show(frame);
  }

  close() {
    this.element.hidden = true;
    this.held = this.frame = undefined;
    this.picture.replaceChildren();
    this.onChoice();
  }

  async show(frame: Frame) {
    if (!this.choice) return;
    this.frame = frame;
    const [[pool, slot], cycle] = [this.choice, Math.floor(frame.cycle)];
    const key = `${pool} ${slot}`;
    const isHeld = this.held?.key === key && this.held.since <= cycle && cycle < this.held.until;
    say(this.status, `At cycle ${grouped(cycle)} it ${describe(frame.slot(pool, slot))}.`);
    this.element.ariaBusy = String(!isHeld);
    this.onChoice();
    if (isHeld || this.isAsking) return;

    this.isAsking = true;
    const { answer, refusal } = await this.ask({ want: "values", pool, slot, cycle });
    this.isAsking = false;
    if (!this.frame) return;
    if (this.frame.opening === frame.opening) this.receive(key, cycle, answer, refusal?.message);
    this.show(this.frame);
  }

  private receive(key: string, cycle: number, answer: unknown, excuse = "") {
    const values = answer as Values | undefined;
    const { since, until, svg } = values ?? { since: cycle, until: cycle + 1, svg: "" };
    this.held = { key, since, until: until ?? Infinity };
    this.picture.innerHTML = svg;
    const end = until === null ? "to the end" : `until cycle ${grouped(until)}`;
    say(
      this.dates,
      values ? `These values are there from cycle ${grouped(since)} ${end}.` : excuse,
    );
  }
}

function describe(slot: Slot | null) {
  if (!slot) return "holds these values";
  const object = `object ${grouped(slot.object)}`;
  return {
    free: slot.object < 0 ? "is free, and has not been used" : `is free, after ${object}`,
    filling: `is being filled with ${object}`,
    full: `is full, with ${object}`,
    draining: `holds ${object}, which is being read`,
  }[slot.stage];
}
