interface Props {
  launches: string[];
  launch: string;
  onChoose: (launch: string) => void;
}

/** Chooses the launch to show. A design that has only one needs no choice. */
export function LaunchPicker({ launches, launch, onChoose }: Props) {
  if (!launches.length) return null;
  return (
    <select
      className="tv-launch-picker"
      aria-label="Launch"
      title="The launch to show"
      value={launch}
      onChange={({ currentTarget }) => onChoose(currentTarget.value)}
    >
      {launches.map((name, at) => (
        <option key={name} value={name}>
          Launch {at + 1} of {launches.length}: {name}
        </option>
      ))}
    </select>
  );
}

/** Returns the launch whose bar above a heatmap was clicked, if any was. */
export const launchAt = (target: EventTarget) =>
  (target as Element).closest<HTMLElement>("[data-launch]")?.dataset.launch;
