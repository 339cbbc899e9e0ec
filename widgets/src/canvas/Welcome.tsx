import { pickKernel } from "../actions";
import { useStudio } from "../context";

export function Welcome() {
  const studio = useStudio();
  const { constants, send, holdFocus } = studio;
  return (
    <div className="tv-welcome">
      <svg viewBox="0 0 260 84" aria-hidden>
        <path d="M36 42h24M88 42h28m-28-6c16 0 12-24 28-24M88 48c16 0 12 24 28 24m28-30h28m-28-30c16 0 12 24 28 24m-28 36c16 0 12-24 28-24m28-6h24" />
        <path d="M60 35l28-7v28l-28-7zm112-7 28 7v14l-28 7z" />
        <rect x="2" y="32" width="34" height="20" rx="9" />
        <rect x="224" y="32" width="34" height="20" rx="9" />
        {[2, 32, 62].map((y) => (
          <rect key={y} x="116" y={y} width="28" height="20" rx="4" />
        ))}
      </svg>
      <strong>Draw a design</strong>
      <p>
        Add nodes from the left, then drag from a node’s dot to the next node.
        <br />
        Sizes follow by themselves, and it runs as soon as it is whole.
      </p>
      <div>
        {constants.examples.slice(0, 2).map(([title]) => (
          <button
            key={title}
            onClick={() => {
              holdFocus();
              send({ do: "example", title });
            }}
          >
            Example: {title.toLowerCase()}
          </button>
        ))}
        <button onClick={() => pickKernel(studio, null)}>Write a kernel</button>
      </div>
    </div>
  );
}
