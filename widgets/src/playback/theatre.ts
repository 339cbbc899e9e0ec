// Brings to life the tabs, selection and playback of the HTML from widgets/playback/theatre.py.
import { reveal } from "../reveal";
import { isNotebooks, make, tabs } from "../small/dom";
import { Playback } from ".";
import type { Ask } from "./protocol";

export function openTheatre(root: HTMLElement, ask: Ask, end: number | null) {
  const playback = new Playback(root, ask);
  const panels = [...root.querySelectorAll<HTMLElement>("[role=tabpanel]")];
  const names = panels.map((panel) => panel.ariaLabel!);
  const views = tabs("Views", names, choose);
  const holder = root.querySelector(".tv-views")!;
  let selected: string | undefined;

  // Only the chosen view is in the page, so that only that is painted.
  async function choose(at: number) {
    const panel = panels[at]!;
    holder.replaceChildren(panel);
    views.mark(at);
    if (!panel.firstElementChild) {
      const { answer, refusal } = await ask({ want: "view", name: names[at]!.toLowerCase() });
      if (answer) panel.innerHTML = answer as string;
      else panel.textContent = refusal!.message;
    }
    const picture = panel.querySelector("svg");
    picture?.style.setProperty("--natural", `${picture.getAttribute("height")}px`);
    select(selected);
  }

  function select(name?: string) {
    selected = name;
    for (const mark of root.querySelectorAll<HTMLElement>("[data-node], [data-of]")) {
      const { node, of } = mark.dataset;
      const isChosen = !!name && (of ? JSON.parse(of).includes(name) : node === name);
      mark.classList.toggle("tv-chosen", isChosen);
      if (mark.tagName === "BUTTON") mark.ariaPressed = String(isChosen);
    }
    for (const frame of root.querySelectorAll<HTMLElement>(".tv-rows, [role=tabpanel]")) {
      reveal(frame, ".tv-chosen");
    }
  }

  root.addEventListener("click", (event) => {
    const target = event.target as Element;
    if (!target.closest("[role=tabpanel], .tv-rows") || target.closest("[data-timeline]")) return;
    const name = target.closest<HTMLElement>("[data-node]")?.dataset.node;
    select(name);
    if (name && !target.closest("[data-opens], [data-buffer], .tv-rows")) playback.inspect(name);
  });
  root.addEventListener("keydown", (event) => {
    if (isNotebooks(event)) return;
    event.stopPropagation();
    if (playback.key(event)) event.preventDefault();
  });

  Object.assign(root, { role: "group", ariaLabel: "Player", tabIndex: 0 });
  if (panels.length > 1) root.prepend(make("div", { className: "tv-tabs" }, views.list));
  root.querySelector(".tv-screen")!.append(playback.panel);
  if (end !== null) root.querySelector(".tv-deck")!.append(playback.bar);
  choose(0);
  playback.load(end);
  return playback;
}
