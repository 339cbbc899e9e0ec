import { useEffect, useRef, useState } from "react";
import { capitalised } from "../chrome/Palette";
import { useStudio } from "../context";
import type { Form } from "../protocol";
import { useSize } from "../useSize";
import { Stale } from "./Stale";

const FORMS: Form[] = ["numbers", "plot", "image"];
const FRAME = { width: 26, height: 46 }; // what a picture takes for its margins and title
const LEAST = 80;

/** The selected input or output, or else the first output. */
export function Outputs() {
  const { results, status, selection, ask } = useStudio();
  const room = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(room);
  const [forms, setForms] = useState(new Map<string, Form | null>());
  const [svg, setSvg] = useState("");
  const names = results?.tensors ?? [];
  const tensor = selection.find(({ name }) => names.includes(name))?.name ?? names[0];
  const form = forms.get(tensor ?? "") ?? null;

  useEffect(() => {
    if (tensor === undefined || !width) return setSvg("");
    let wanted = true;
    const [wide, high] = [width - FRAME.width, height - FRAME.height];
    ask<string>({
      do: "show",
      tensor,
      form,
      size: [Math.max(wide, LEAST), Math.max(high, LEAST)],
    }).then(({ answer }) => wanted && setSvg(answer ?? ""));
    return () => void (wanted = false);
  }, [ask, results, tensor, form, width, height]);

  return (
    <section className="tv-outputs" aria-label="Values" data-stale={status.stale}>
      <div className="tv-heading">
        <strong>Values</strong>
        <Stale />
        {tensor !== undefined && !status.stale && (
          <div className="tv-segments" role="group" aria-label="Show as">
            {FORMS.map((each) => (
              <button
                key={each}
                aria-pressed={each === form}
                onClick={() => setForms(new Map(forms).set(tensor, each === form ? null : each))}
              >
                {capitalised(each)}
              </button>
            ))}
          </div>
        )}
      </div>
      <div ref={room} className="tv-values">
        {tensor === undefined ? (
          <p className="tv-absent">{results ? "This run gave no values." : "Outputs show here."}</p>
        ) : (
          <div className="tv-result" dangerouslySetInnerHTML={{ __html: svg }} />
        )}
      </div>
    </section>
  );
}
