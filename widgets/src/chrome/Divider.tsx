import type { KeyboardEvent, PointerEvent } from "react";
import { clamp } from "../clamp";

export const USUAL_SHARE = 27; // per cent of the height

const STEPS: Record<string, number> = { ArrowUp: 5, ArrowDown: -5 };

/** Shares the height between the tabs and the heatmap. A double click folds the heatmap away. */
export function Divider({ share, set }: { share: number; set: (share: number) => void }) {
  const within = (wish: number) => set(Math.round(clamp(wish, 0, 70)));

  function onPointerMove({ currentTarget, clientY, pointerId }: PointerEvent<HTMLElement>) {
    if (!currentTarget.hasPointerCapture(pointerId)) return;
    const { bottom, height } = currentTarget.closest(".tv-body")!.getBoundingClientRect();
    within((100 * (bottom - clientY)) / height);
  }

  function onKeyDown(event: KeyboardEvent) {
    const step = STEPS[event.key];
    if (!step) return;
    event.preventDefault();
    within(share + step);
  }

  return (
    <div
      className="tv-divider"
      role="separator"
      aria-label="Height of the heatmap"
      aria-valuenow={share}
      title="Drag to resize; double-click to fold"
      tabIndex={0}
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onDoubleClick={() => set(share ? 0 : USUAL_SHARE)}
      {...{ onPointerMove, onKeyDown }}
    />
  );
}
