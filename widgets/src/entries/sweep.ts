import type { RenderProps } from "@anywidget/types";
import { frame, make, tabs } from "../small/dom";
import { Wishes, line, watch } from "../small/line";

interface Content {
  pictures: [name: string, svg: string][];
  headings: string[];
  rows: [point: number, cells: string[]][];
  count: number;
}

function tableOf({ headings, rows, count }: Content) {
  const lines = rows.map(([point, cells]) => {
    const row = make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));
    row.dataset.point = String(point);
    return row;
  });
  const head = make("thead", {}, make("tr", {}, ...headings.map((text) => make("th", {}, text))));
  const table = make("table", {}, head, make("tbody", {}, ...lines));
  if (rows.length < count) table.createCaption().append(`${rows.length} of ${count} points`);
  return make("div", { className: "tv-points" }, table);
}

function render({ model, el, signal }: RenderProps) {
  const content: Content = JSON.parse(model.get("_content"));
  const names = [...content.pictures.map(([name]) => name), "Table"];
  const pages = [
    ...content.pictures.map(([, svg]) => make("div", { className: "tv-picture", innerHTML: svg })),
    tableOf(content),
  ];
  const views = tabs("Views", names, turnTo);
  const hint = make("p", { className: "tv-hint", role: "status" });
  const refusal = make("p", { className: "tv-refusal tv-said", role: "alert" });
  const panel = make("div", { role: "tabpanel", tabIndex: 0 });
  const bar = make("div", { className: "tv-bar" }, views.list, hint);
  const root = frame("Sweep", bar, refusal, panel);
  const wishes = new Wishes<object>(root, line(model, signal), (said) => {
    refusal.textContent = said;
  });
  const marks = () => [...panel.querySelectorAll<HTMLElement>("[data-point]")];

  function turnTo(page: number) {
    panel.replaceChildren(pages[page]!);
    views.mark(page);
    for (const mark of marks()) mark.tabIndex = -1;
    showChosen();
  }

  function showChosen() {
    const chosen: { at: number; label: string } | null = JSON.parse(model.get("_state"));
    hint.textContent = chosen
      ? `Open below: ${chosen.label}`
      : "Click a point to open it in the Studio.";
    for (const mark of marks()) mark.ariaCurrent = String(mark.dataset.point === `${chosen?.at}`);
  }

  function open({ target }: Event) {
    const mark = (target as Element).closest<HTMLElement>("[data-point]");
    if (mark) wishes.make({ at: [Number(mark.dataset.point)] });
  }

  panel.onclick = open;
  panel.onkeydown = (event) => {
    if (event.key === "Enter") return open(event);
    const move = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!move) return;
    event.preventDefault();
    const all = marks();
    all[Math.max(all.indexOf(event.target as HTMLElement) + move, 0)]?.focus();
  };
  el.append(root);
  turnTo(0);
  watch(model, "_state", signal, showChosen);
}

export default { render };
