import { type RefObject, useLayoutEffect, useState } from "react";

/** An element's size in whole pixels. It keeps the last one while the element is hidden. */
export function useSize(element: RefObject<HTMLElement | null>) {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => {
      const { offsetWidth: width = 0, offsetHeight: height = 0 } = element.current ?? {};
      if (width && height) setSize({ width, height });
    });
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, [element]);
  return size;
}
