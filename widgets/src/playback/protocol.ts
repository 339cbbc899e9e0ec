// What playback asks of a Projector, and its answers. tileviz/widgets/playback/ is the other side.

export type Query =
  | { want: "opening" }
  | { want: "view"; name: string }
  | { want: "chapter"; number: number }
  | { want: "values"; pool: number; slot: number; cycle: number }
  | { want: "moves"; tensor: string; padded: number[]; elements: number[] };

export type Ask = (query: Query) => Promise<{ answer?: unknown; refusal?: { message: string } }>;

export type Packed = [times: number[], values: number[]][];
export type Slices = number[];
export type Flow = [pools: Slices, fills: boolean];
export type Look = [state: string, meaning: string, colour: string, ink: string, glyph: string];

export interface Cast {
  actors: ({ name: string; node: string | null; is_worker: boolean; tile: string | null } | null)[];
  pools: {
    nodes: string[];
    place: string;
    depth: number;
    colour: string;
    is_one_of_many: boolean;
  }[];
  cells: [fifo: string, sides: Slices[][]][];
  legs: [source: string, target: string, flow: Flow][];
  routes: [fifo: string, target: string, flow: Flow][];
}

export interface Opening {
  end: number;
  beat: number;
  cast: Cast;
  looks: Look[];
  doings: string[];
  counts: (number | null)[];
  samples: number[];
  chapters: number[];
  reel: Packed;
}

/** What one buffer held, from `since` until just before `until`. */
export interface Values {
  since: number;
  until: number | null;
  svg: string;
}
