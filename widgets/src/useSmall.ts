// The Phases and Layout tabs and the pass stepper are the small widgets, mounted in the Studio.
import { useEffect, useState } from "react";

interface Small {
  element: HTMLElement;
  close?(): void;
}

/** Makes a view again whenever `causes` change. The ref is for the element that is to hold it. */
export function useSmall<View extends Small>(make: () => View | undefined, ...causes: unknown[]) {
  const [holder, hold] = useState<HTMLElement | null>(null);
  const [view, setView] = useState<View>();
  useEffect(() => {
    const made = holder ? make() : undefined;
    if (made) holder!.replaceChildren(made.element);
    setView(made);
    return () => made?.close?.();
  }, [holder, ...causes]);
  return [view, hold] as const;
}
