// The line to Python: what it publishes, and its replies to our messages.
import type { AnyModel } from "@anywidget/types";
import { useCallback, useEffect, useRef, useState } from "react";
import type { Message, Published, Reply } from "./protocol";
import { sharing } from "./sharing";

export type Ask = <Answer = string[]>(message: Message) => Promise<Reply<Answer>>;

const PATIENCE = 2000; // milliseconds

export function usePublished<Key extends keyof Published>(model: AnyModel, key: Key) {
  const read = (): Published[Key] => JSON.parse(model.get(`_${key}`));
  const [value, setValue] = useState(read);
  useEffect(() => {
    const update = () => setValue((last) => sharing(last, read()));
    update();
    model.on(`change:_${key}`, update);
    return () => model.off(`change:_${key}`, update);
  }, [model, key]);
  return value;
}

/** `silent` is true while a reply is overdue. */
export function useKernel(model: AnyModel) {
  const waiting = useRef(new Map<string, (reply: Reply<never>) => void>());
  const [silent, setSilent] = useState(false);

  useEffect(() => {
    const hear = () => {
      const reply = JSON.parse(model.get("_reply"));
      waiting.current.get(reply.id)?.(reply);
      waiting.current.delete(reply.id);
      setSilent(false);
    };
    model.on("change:_reply", hear);
    return () => model.off("change:_reply", hear);
  }, [model]);

  const ask: Ask = useCallback(
    (message) =>
      new Promise((resolve) => {
        const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
        waiting.current.set(id, resolve);
        setTimeout(() => waiting.current.has(id) && setSilent(true), PATIENCE);
        try {
          model.send({ id, message });
        } catch {
          setSilent(true); // the kernel has restarted or gone
        }
      }),
    [model],
  );
  return { ask, silent };
}

/** A run goes on only as the browser asks, so an edit or a cancel always gets its turn. */
export function useRunDriver(ask: Ask, busy: boolean) {
  const [turns, setTurns] = useState(0);
  const asking = useRef(false);
  useEffect(() => {
    if (!busy || asking.current) return;
    asking.current = true;
    ask({ do: "run", action: "advance" }).then(({ refusal }) => {
      asking.current = false;
      if (!refusal) setTurns(turns + 1);
    });
  }, [ask, busy, turns]);
}
