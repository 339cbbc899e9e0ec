import { type MouseEvent, useEffect, useLayoutEffect, useMemo, useRef, useState } from "react";
import { useStudio } from "../context";
import { IconButton } from "../Icon";
import { reveal } from "../reveal";

/** One of Python's pictures. Its parts name themselves, so they share the selection. */
export function Picture({ view }: { view: "array" | "memory" }) {
  const { scene, status, selection, select, ask } = useStudio();
  const frame = useRef<HTMLDivElement>(null);
  const [svg, setSvg] = useState("");
  const [whole, setWhole] = useState(false);
  const markup = useMemo(() => ({ __html: svg }), [svg]);

  useEffect(() => {
    ask<string>({ do: "draw", view }).then(({ answer }) => setSvg(answer ?? ""));
  }, [ask, view, scene, status.ran]);

  useLayoutEffect(() => {
    const names = new Set(selection.map(({ name }) => name));
    for (const group of frame.current!.querySelectorAll<SVGElement>("[data-node]")) {
      group.classList.toggle("tv-chosen", names.has(group.dataset.node!));
    }
    reveal(frame.current!, ".tv-chosen");
  }, [svg, selection]);

  function onClick({ target }: MouseEvent) {
    const name = (target as Element).closest<SVGElement>("[data-node]")?.dataset.node;
    select(name ? [name] : []);
  }

  return (
    <>
      <div
        ref={frame}
        className={whole ? "tv-picture tv-whole" : "tv-picture"}
        onClick={onClick}
        dangerouslySetInnerHTML={markup}
      />
      <div className="tv-canvas-tools">
        <IconButton
          icon={whole ? "plus" : "fit"}
          label={whole ? "Enlarge" : "Fit to view"}
          onClick={() => setWhole(!whole)}
        />
      </div>
    </>
  );
}
