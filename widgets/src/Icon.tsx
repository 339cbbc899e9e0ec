const PATHS = {
  undo: "M5.5 3 2.5 6l3 3M2.5 6H10a3.5 3.5 0 0 1 0 7H7",
  redo: "m10.5 3 3 3-3 3M13.5 6H6a3.5 3.5 0 0 0 0 7h3",
  run: "M4.5 3v10l8.5-5z",
  stop: "M4 4h8v8H4z",
  down: "m4.5 6.5 3.5 3.5 3.5-3.5",
  up: "m4.5 9.5 3.5-3.5 3.5 3.5",
  close: "m4.5 4.5 7 7m0-7-7 7",
  check: "m3 8.5 3.2 3.2L13 5",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V3.5H5M11 3.5h2.5V6m0 4v2.5H11m-6 0H2.5V10M6 7h4v2H6z",
  tidy: "M2 6.5h3v3H2zm9-4h3v3h-3zm0 8h3v3h-3zM5 8h3m3-4H8v8h3",
  expand: "M9.5 2.5h4v4m0-4L9 7M6.5 13.5h-4v-4m0 4L7 9",
  remove: "M3 4.5h10M6.5 4.5v-2h3v2m-5 0 .5 9h6l.5-9",
  error: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zm0 3v3.5m0 2.4v.1",
  warning: "M8 2.2 14.3 13.3H1.7zM8 6.5V9m0 2.2v.1",
  refuse: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM3.8 3.8l8.4 8.4",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zm0 3v3l2 1.5",
};
export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className={`tv-icon tv-icon-${name}`} viewBox="0 0 16 16" aria-hidden>
      <path d={PATHS[name]} />
    </svg>
  );
}

interface Props {
  icon: IconName;
  label: string;
  keys?: string;
  off?: boolean;
  onClick: () => void;
}

/** One that is off keeps the focus, which a disabled button would lose. */
export function IconButton({ icon, label, keys, off, onClick }: Props) {
  return (
    <button
      className="tv-quiet tv-square"
      aria-label={label}
      aria-disabled={off}
      title={keys ? `${label} (${keys})` : label}
      onClick={off ? undefined : onClick}
    >
      <Icon name={icon} />
    </button>
  );
}
