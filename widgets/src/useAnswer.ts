import { useEffect, useState } from "react";
import { useStudio } from "./context";
import type { Message, Reply } from "./protocol";

/** Python's latest reply to a question, which is asked again when it or `causes` change. */
export function useAnswer<Answer>(question: Message | null, ...causes: unknown[]) {
  const { ask } = useStudio();
  const [reply, setReply] = useState<Partial<Reply<Answer>>>({});
  useEffect(() => {
    if (question) ask<Answer>(question).then(setReply);
  }, [ask, JSON.stringify(question), ...causes]);
  return reply;
}
