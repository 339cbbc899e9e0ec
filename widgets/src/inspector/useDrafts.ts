import { useEffect, useRef, useState } from "react";
import { useStudio } from "../context";
import type { Look, Part, Refusal } from "../protocol";

export interface Draft {
  text: string;
  sent?: boolean;
  refusal?: Refusal;
}

export interface Editing {
  look: Look;
  draft?: Draft;
  type: (text: string) => void;
  commit: (text?: string) => void;
  discard: () => void;
}

const keyOf = (part: string | null, field: string) => JSON.stringify([part, field]);

/** What was typed stays until Python takes it, even through a change of selection. */
export function useDrafts(part: Part | undefined) {
  const { ask, say, select, status } = useStudio();
  const [drafts, setDrafts] = useState(new Map<string, Draft>());
  const name = part?.name ?? null;
  const shown = useRef(name);
  useEffect(() => void (shown.current = name), [name]);
  useEffect(() => setDrafts(new Map()), [status.openings]);

  /** The selection follows, and so does text that Python has not taken yet. */
  function followRename(to: string) {
    const moves = new Map(part?.fields.map(({ label }) => [keyOf(name, label), keyOf(to, label)]));
    setDrafts((all) => new Map([...all].map(([key, draft]) => [moves.get(key) ?? key, draft])));
    select((names) => names.map((each) => (each === name ? to : each)));
  }

  return (look: Look): Editing => {
    const key = keyOf(name, look.label);
    const draft = drafts.get(key);

    /** With `over`, only if nothing was typed since that draft. */
    const put = (next?: Draft, over?: Draft) =>
      setDrafts((all) => {
        if (over && all.get(key) !== over) return all;
        const others = [...all].filter(([other]) => other !== key);
        return new Map(next ? [...others, [key, next]] : others);
      });

    async function commit(text = draft?.sent ? undefined : draft?.text) {
      if (text === undefined) return;
      if (text === look.text) return put();
      const sent = { text, sent: true };
      put(sent);
      const { refusal, answer } = await ask({ do: "set", name, field: look.label, text });
      put(refusal && { ...sent, refusal }, sent);
      if (refusal && shown.current !== name) say(refusal.message);
      if (look.label === "Name" && answer?.[0]) followRename(answer[0]);
    }

    return { look, draft, type: (text) => put({ text }), commit, discard: () => put() };
  };
}
