import {
  type CSSProperties,
  type MouseEvent,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "react";
import { useStudio } from "../context";
import type { View } from "../protocol";
import { reveal } from "../reveal";
import { useAnswer } from "../useAnswer";
import { ZoomButtons } from "../ZoomButtons";

const WIDTHS = { least: 120, most: 6000 };

/** One of Python's pictures. Its parts name themselves, so they share the selection. */
export function Picture({ view }: { view: View }) {
  const { scene, status, selection, select } = useStudio();
  const frame = useRef<HTMLDivElement>(null);
  const { answer: svg = "" } = useAnswer<string>({ do: "draw", view }, scene, status.ran);
  const [width, setWidth] = useState<number>(); // until it is zoomed, it fits across
  const markup = useMemo(() => ({ __html: svg }), [svg]);

  useLayoutEffect(() => {
    const names = new Set(selection.map(({ name }) => name));
    for (const group of frame.current!.querySelectorAll<SVGElement>("[data-node]")) {
      group.classList.toggle("tv-chosen", names.has(group.dataset.node!));
    }
    reveal(frame.current!, names.size ? ".tv-chosen" : "[data-node]");
  }, [svg, selection]);

  function onClick({ target }: MouseEvent) {
    const name = (target as Element).closest<SVGElement>("[data-node]")?.dataset.node;
    select(name ? [name] : []);
  }

  function resize(widthFor: (now: DOMRect) => number) {
    const now = frame.current!.firstElementChild?.getBoundingClientRect();
    if (now) setWidth(Math.min(Math.max(widthFor(now), WIDTHS.least), WIDTHS.most));
  }

  function fit() {
    const { offsetWidth, offsetHeight } = frame.current!;
    resize((now) => Math.floor(Math.min(offsetWidth, (offsetHeight * now.width) / now.height)) - 2);
  }

  return (
    <>
      <div
        ref={frame}
        className="tv-picture"
        style={{ "--zoomed": width && `${width}px` } as CSSProperties}
        onClick={onClick}
        dangerouslySetInnerHTML={markup}
      />
      <div className="tv-canvas-tools">
        <ZoomButtons zoom={(by) => resize((now) => now.width * by)} fit={fit} />
      </div>
    </>
  );
}
