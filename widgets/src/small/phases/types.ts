// See tileviz/widgets/timeline.py.

type Tile = [column: number, row: number];
export type Span = [start: number, end: number];

export interface Window {
  start: number;
  /** Null follows the run's end. */
  end: number | null;
  tiles: Tile[] | null;
  barrier: string | null;
  critical: boolean;
  width: number;
}

export interface Finding {
  code: string;
  message: string;
  place: string;
  notes: string[];
}

export interface Lane {
  label: string;
  node: string | null;
  /** Those to open, if it is a band of several actors. */
  tiles: Tile[] | null;
  summary: string;
  /** Where its stretches are drawn singly: their boundaries, and what to say of each. */
  edges?: number[];
  words?: string[];
}

export interface Barrier {
  name: string;
  detail: string;
  node: string | null;
  on: boolean;
  /** Why it cannot be switched off. */
  obstacle: string;
  place: string;
  line: string;
  summary: string;
  lost: number;
  share: number;
}

export type Excerpt = [text: string, isOwn: boolean][];

export interface Frame {
  window: Window;
  length: number;
  caption: string;
  /** A hazard would hold up the kernel, so it waits to be asked for. */
  isLong: boolean;
  findings: Finding[];
  svg: string;
  lanes: Lane[];
  barriers: Barrier[];
  unlisted: number;
  code: Excerpt[];
}

export interface Hazard {
  summary: string;
  findings: Finding[];
}

export type Message =
  | { do: "phases"; window: Window }
  | { do: "guard"; barrier: string }
  | { do: "switch"; barrier: string; on: boolean };

export const spanOf = ({ start, end }: Window, length: number): Span => [start, end ?? length];
