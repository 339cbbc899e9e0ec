import { type KeyboardEvent, useRef, useState } from "react";
import { Icon } from "../Icon";

export function Menu({ label, items }: { label: string; items: [string, () => void][] }) {
  const [open, setOpen] = useState(false);
  const opener = useRef<HTMLButtonElement>(null);

  function close() {
    opener.current!.focus();
    setOpen(false);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.key === "Tab") return;
    event.stopPropagation();
    if (event.key === "Escape") close();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      const buttons = [...event.currentTarget.querySelectorAll("button")];
      buttons
        .at((buttons.indexOf(event.target as HTMLButtonElement) + step) % items.length)
        ?.focus();
    }
  }

  return (
    <div
      className="tv-menu"
      onBlur={(event) => event.currentTarget.contains(event.relatedTarget) || setOpen(false)}
    >
      <button
        ref={opener}
        className="tv-quiet"
        aria-haspopup="menu"
        aria-expanded={open}
        onClick={() => setOpen(!open)}
      >
        {label}
        <Icon name="down" />
      </button>
      {open && (
        // Safari would move the focus out of the menu before the click lands.
        <div
          role="menu"
          aria-label={label}
          onKeyDown={onKeyDown}
          onMouseDown={(event) => event.preventDefault()}
        >
          {items.map(([text, act], at) => (
            <button
              key={at}
              role="menuitem"
              className="tv-quiet"
              autoFocus={at === 0}
              onClick={() => {
                close();
                act();
              }}
            >
              {text}
            </button>
          ))}
        </div>
      )}
    </div>
  );
}
