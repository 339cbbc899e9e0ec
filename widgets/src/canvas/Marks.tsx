import { memo } from "react";

/** SVG from Python, which escapes all text. It is parsed again only when it changes. */
export const Marks = memo(({ svg }: { svg: string }) => (
  <g dangerouslySetInnerHTML={{ __html: svg }} />
));
