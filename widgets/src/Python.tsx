const TOKEN =
  /(#.*)|("[^"]*"|'[^']*')|\b(def|for|in|with|if|else|elif|return|pass|import|from|lambda|not|and|or|True|False|None)\b|\b(\d[\d_.]*)/;
const CLASSES = ["", "comment", "string", "keyword", "number"];

/** Numbered lines in the notebook's own colours. */
export function Python({ text, faults = [] }: { text: string; faults?: number[] }) {
  return (
    <div className="tv-python">
      {text.split("\n").map((line, at) => (
        <div key={at} className={faults.includes(at + 1) ? "tv-line tv-faulty" : "tv-line"}>
          {line.split(TOKEN).map((token, place) => {
            const kind = CLASSES[place % CLASSES.length];
            return token && kind ? (
              <span key={place} className={`tv-${kind}`}>
                {token}
              </span>
            ) : (
              token
            );
          })}
        </div>
      ))}
    </div>
  );
}
