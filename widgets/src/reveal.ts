/** Scrolls the frame alone, never the notebook, and only if none of the matches is in view. */
export function reveal(frame: HTMLElement, selector: string) {
  const { top, bottom, height } = frame.getBoundingClientRect();
  const boxes = [...frame.querySelectorAll(selector)].map((each) => each.getBoundingClientRect());
  if (boxes[0] && !boxes.some((box) => top < box.bottom && box.top < bottom)) {
    frame.scrollTop += boxes[0].top - top - Math.max(height - boxes[0].height, 0) / 2;
  }
}
