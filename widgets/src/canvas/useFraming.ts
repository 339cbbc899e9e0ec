import { getViewportForBounds, useReactFlow } from "@xyflow/react";
import { type RefObject, useEffect, useRef } from "react";
import { useStudio } from "../context";
import { useSize } from "../useSize";
import { type Placing, bounds } from "./placing";

export const LEAST_ZOOM = 0.1;
const LARGEST_FIT = 1.35;

/** Keeps the whole graph in view, until the user takes over by panning, zooming or dragging. */
export function useFraming(frame: RefObject<HTMLElement | null>, { boxes }: Placing) {
  const { scene, status } = useStudio();
  const flow = useReactFlow();
  const { width, height } = useSize(frame);
  const following = useRef(true);
  const seen = useRef(new Set<string>());

  function fit() {
    following.current = true;
    if (!boxes.size || !width) return;
    const all = bounds([...boxes.values()]);
    const largest = Math.min(LARGEST_FIT, Math.max(1.1, width / 850));
    const padding = { x: "22px", top: scene.launch ? "40px" : "22px", bottom: "22px" } as const;
    flow.setViewport(getViewportForBounds(all, width, height, LEAST_ZOOM, largest, padding));
  }

  function isInView(name: string) {
    const [left, top, wide, high] = boxes.get(name)!;
    const { x, y, zoom } = flow.getViewport();
    const [across, down] = [x + (left + wide / 2) * zoom, y + (top + high / 2) * zoom];
    return 0 < across && across < width && 0 < down && down < height;
  }

  useEffect(() => {
    following.current = true;
  }, [status.openings, !!scene.folded, scene.launch, width, height]);

  useEffect(() => {
    const added = [...boxes.keys()].filter((name) => !seen.current.has(name));
    seen.current = new Set(boxes.keys());
    if (following.current || !added.every(isInView)) fit();
  }, [scene, status.openings, width, height]);

  return { fit, letGo: () => void (following.current = false) };
}
