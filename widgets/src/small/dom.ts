// The small widgets build their few elements by hand, so that they need not carry React.
import { type IconName, PATHS } from "../icons";

export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: NoInfer<Partial<HTMLElementTagNameMap[Tag]>>,
  ...children: (Node | string)[]
) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/** To the user's own computer. */
export function save(name: string, parts: BlobPart[]) {
  const href = URL.createObjectURL(new Blob(parts));
  make("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** Any other key that is pressed inside a widget belongs to the widget. */
export const isNotebooks = (event: KeyboardEvent) =>
  event.ctrlKey || event.metaKey || event.shiftKey || event.key === "Escape";

export function frame(label: string, ...children: Node[]) {
  const root = make("div", { className: "tileviz-small", role: "group", ariaLabel: label });
  root.append(...children);
  root.addEventListener("keydown", (event) => {
    if (!isNotebooks(event)) event.stopPropagation();
  });
  return root;
}

export function iconButton(icon: IconName, label: string, onclick: () => void) {
  return setIcon(make("button", { className: "tv-square", onclick }), icon, label);
}

export function setIcon(button: HTMLButtonElement, icon: IconName, label: string) {
  button.innerHTML = `<svg viewBox="0 0 16 16" aria-hidden="true"><path d="${PATHS[icon]}"/></svg>`;
  button.ariaLabel = button.title = label;
  return button;
}

/** Tabs that the arrow keys move through. `mark` shows which is chosen. */
export function tabs(label: string, names: string[], choose: (at: number) => void) {
  const buttons = names.map((name, at) =>
    make("button", { role: "tab", onclick: () => choose(at) }, name),
  );
  const list = make("div", { role: "tablist", ariaLabel: label }, ...buttons);
  list.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const next = move && buttons[buttons.indexOf(event.target as HTMLButtonElement) + move];
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  };
  function mark(chosen: number) {
    buttons.forEach((button, at) => {
      button.ariaSelected = String(at === chosen);
      button.tabIndex = at === chosen ? 0 : -1;
    });
  }
  return { list, mark };
}
