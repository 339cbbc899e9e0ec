const KEYS: [keys: string[], meaning: string][] = [
  [["I", "S", "W", "J", "F", "O"], "add a node"],
  [["Shift"], "and click, to select more"],
  [["C"], "connect the selection, in order"],
  [["Ctrl", "C"], "copy; V pastes, D duplicates"],
  [["Delete"], "remove the selection"],
  [["Ctrl", "Z"], "undo; with Shift, redo"],
  [["G"], "fold repeated workers"],
  [["R"], "run"],
  [["Space"], "play or pause"],
  [[",", "."], "step back or on"],
  [["1", "2", "3"], "and so on: go to a tab"],
  [["Ctrl"], "and scroll to zoom"],
];

export function Keys() {
  return (
    <ul className="tv-keys" aria-label="Keys">
      {KEYS.map(([keys, meaning]) => (
        <li key={meaning}>
          {keys.map((key) => (
            <kbd key={key}>{key}</kbd>
          ))}
          <span>{meaning}</span>
        </li>
      ))}
    </ul>
  );
}
