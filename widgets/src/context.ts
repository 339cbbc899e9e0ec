import { type Dispatch, type SetStateAction, createContext, use } from "react";
import type { Ask } from "./kernel";
import type { Message, Part, Published, Reply } from "./protocol";

/** What every panel shares. */
export interface Shared extends Published {
  parts: Map<string, Part>;
  /** In the order chosen. */
  selection: Part[];
  select: Dispatch<SetStateAction<string[]>>;
  ask: Ask;
  /** `ask`, and says why if Python refuses. */
  send: (message: Message) => Promise<Reply>;
  say: (text: string) => void;
  /** Call it before the focused control goes away, or the next key would reach the notebook. */
  holdFocus: () => void;
}

export const StudioContext = createContext<Shared>(null!);
export const useStudio = () => use(StudioContext);
