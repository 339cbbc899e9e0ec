import { useStudio } from "../context";

interface Props {
  description: string;
  outcome?: string;
  applies?: boolean;
}

/** An edit that Python has tried: a repair, or a speed-up. */
export function Remedy({ description, outcome, applies = true }: Props) {
  const { send, holdFocus } = useStudio();
  return (
    <div className="tv-repair">
      <span>{description}</span>
      {outcome && <strong>{outcome}</strong>}
      {applies && (
        <button
          className="tv-primary"
          aria-label={`Apply: ${description}`}
          onClick={() => {
            holdFocus();
            send({ do: "repair", description });
          }}
        >
          Apply
        </button>
      )}
    </div>
  );
}
