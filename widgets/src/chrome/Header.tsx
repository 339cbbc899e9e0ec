import { type RefObject, useRef } from "react";
import { download } from "../actions";
import { useStudio } from "../context";
import { Icon, IconButton } from "../Icon";
import type { IconName } from "../icons";
import type { Results, Status } from "../protocol";
import { plural } from "../words";
import { Menu } from "./Menu";

export function Header({ root }: { root: RefObject<HTMLElement | null> }) {
  const studio = useStudio();
  const { scene, status, files, constants, send } = studio;
  const picker = useRef<HTMLInputElement>(null);
  const [, target] = scene.fields;
  const running = status.busy && !status.ran;

  async function open(input: HTMLInputElement) {
    const file = input.files?.[0];
    if (file) send({ do: "open", file: file.name, text: await file.text() });
    input.value = "";
  }

  return (
    <header className="tv-header">
      <strong className="tv-title">{files.path ?? scene.name}</strong>
      <select
        aria-label="Target"
        value={target.text}
        onChange={(event) =>
          send({ do: "set", name: null, field: target.label, text: event.target.value })
        }
      >
        {[...new Set([...target.choices!, target.text])].map((choice) => (
          <option key={choice}>{choice}</option>
        ))}
      </select>
      <div className="tv-group">
        <IconButton
          icon="undo"
          label="Undo"
          keys="Ctrl+Z"
          off={!status.undo}
          onClick={() => send({ do: "undo" })}
        />
        <IconButton
          icon="redo"
          label="Redo"
          keys="Ctrl+Shift+Z"
          off={!status.redo}
          onClick={() => send({ do: "redo" })}
        />
      </div>
      <div className="tv-group">
        <Menu
          label="File"
          items={[
            ["Open a design file…", () => picker.current!.click()],
            ["Download this design", () => download(studio)],
            ...files.drafts.map(([draft, title]): [string, () => void] => [
              `Restore draft: ${title}`,
              () => send({ do: "restore", draft }),
            ]),
          ]}
        />
        <Menu
          label="Examples"
          items={constants.examples.map((title) => [title, () => send({ do: "example", title })])}
        />
      </div>
      <input
        ref={picker}
        type="file"
        accept=".json"
        hidden
        onChange={(event) => open(event.target)}
      />
      {files.savedIn && (
        <span className="tv-saved" title={`Saved in ${files.savedIn}`}>
          {files.savedIn === files.path ? "Saved" : "Draft saved"}
        </span>
      )}
      <Verdict />
      <button
        className={running ? "tv-run" : "tv-run tv-primary"}
        title={running ? undefined : "Run (R)"}
        onClick={() => send({ do: "run", action: running ? "cancel" : "start" })}
      >
        <Icon name={running ? "stop" : "run"} />
        {running ? "Cancel" : "Run"}
      </button>
      <IconButton
        icon="expand"
        label="Full screen"
        onClick={() =>
          document.fullscreenElement ? document.exitFullscreen() : root.current!.requestFullscreen()
        }
      />
      {running && <div className="tv-progress" role="progressbar" aria-label="Running" />}
    </header>
  );
}

function Verdict() {
  const { scene, status, results } = useStudio();
  const [icon, text] = scene.parts.length ? verdict(status, results) : [];
  return (
    <div
      className={`tv-verdict tv-verdict-${icon}`}
      role="status"
      title={status.stale ? undefined : results?.length}
    >
      {icon && <Icon name={icon} />}
      {text}
    </div>
  );
}

function verdict(status: Status, results: Results | null): [IconName, string] {
  const errors = status.problems.filter((problem) => problem.severity === "error").length;
  const warnings = status.problems.length - errors;
  if (errors) return ["error", plural(errors, "error")];
  if (status.busy) return ["clock", `Running: ${plural(status.steps, "step")}`];
  if (!status.ran || !results) return ["clock", "Checked, not run"];
  const cycles = plural(results.cycles, "cycle");
  return warnings ? ["warning", `${cycles}, ${plural(warnings, "warning")}`] : ["check", cycles];
}
