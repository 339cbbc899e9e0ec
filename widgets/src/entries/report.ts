// A report answers playback's questions from what widgets/playback/recording.py put into it.
import type { Ask, Opening, Packed, Values } from "../playback/protocol";
import { openTheatre } from "../playback/theatre";

interface Recording {
  opening: Opening | null;
  chapters: Record<number, Packed>;
  values: Record<string, Values[]>;
}

const LEFT_OUT = "The report does not hold these values. tv.Player(run) can show any of them.";

async function unpacked(base64: string): Promise<Recording> {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

for (const root of document.querySelectorAll<HTMLElement>("[data-recording]")) {
  const { opening, chapters, values } = await unpacked(root.dataset.recording!);
  const ask: Ask = async (query) => {
    if (query.want === "opening") return { answer: opening };
    if (query.want === "chapter") return { answer: chapters[query.number] };
    if (query.want !== "values") return {};
    const { pool, slot, cycle } = query;
    const answer = values[`${pool} ${slot}`]?.find(
      ({ since, until }) => since <= cycle && cycle < (until ?? Infinity),
    );
    return answer ? { answer } : { refusal: { message: LEFT_OUT } };
  };
  openTheatre(root, ask, opening && opening.end);
}
