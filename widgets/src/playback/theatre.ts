// Brings to life the tabs, the selection and the playback of the HTML from widgets/theatre.py.
import { reveal } from "../reveal";
import { make, tabs } from "../small/dom";
import { Playback } from ".";
import type { Ask } from "./protocol";

export function openTheatre(root: HTMLElement, ask: Ask, end: number | null) {
  const playback = new Playback(root, ask);
  const panels = [...root.querySelectorAll<HTMLElement>("[role=tabpanel]")];
  const names = panels.map((panel) => panel.ariaLabel!);
  const views = tabs("Views", names, choose);
  const holder = root.querySelector(".tv-views")!;

  // Only the chosen view is in the page, so that only that is painted.
  function choose(at: number) {
    holder.replaceChildren(panels[at]!);
    views.mark(at);
  }

  function select(name?: string) {
    for (const part of [root, ...panels]) {
      for (const mark of part.querySelectorAll<HTMLElement>("[data-node], [data-of]")) {
        const { node, of } = mark.dataset;
        const isChosen = !!name && (of ? JSON.parse(of).includes(name) : node === name);
        mark.classList.toggle("tv-chosen", isChosen);
        if (mark.tagName === "BUTTON") mark.ariaPressed = String(isChosen);
      }
    }
    const row = root.querySelector<HTMLElement>(".tv-rows .tv-chosen");
    if (row) reveal(root.querySelector(".tv-rows")!, ".tv-chosen");
  }

  root.addEventListener("click", (event) => {
    const target = event.target as Element;
    if (!target.closest("[role=tabpanel], .tv-rows") || target.closest("[data-timeline]")) return;
    const name = target.closest<HTMLElement>("[data-node]")?.dataset.node;
    select(name);
    if (name && !target.closest("[data-opens], [data-buffer], .tv-rows")) playback.inspect(name);
  });
  root.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.key === "Escape") return;
    event.stopPropagation();
    if (playback.key(event)) event.preventDefault();
  });

  for (const picture of root.querySelectorAll<SVGElement>("[role=tabpanel] > svg")) {
    picture.style.setProperty("--natural", `${picture.getAttribute("height")}px`);
  }
  Object.assign(root, { role: "group", ariaLabel: "Player", tabIndex: 0 });
  if (panels.length > 1) root.prepend(make("div", { className: "tv-tabs" }, views.list));
  root.querySelector(".tv-screen")!.append(playback.panel);
  if (end !== null) root.querySelector(".tv-deck")!.append(playback.bar);
  choose(0);
  playback.load(end);
  return playback;
}
