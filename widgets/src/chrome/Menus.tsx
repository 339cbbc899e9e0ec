import { useStudio } from "../context";
import { download, open } from "../files";
import { capitalised } from "../words";
import { type Item, Menu, section } from "./Menu";

const PICTURES = ["graph", "array", "memory"];

export function Menus() {
  const studio = useStudio();
  const { scene, files, constants, send } = studio;
  const saving = (what: string) => () => download(studio, what);

  const file = (): Item[] => [
    ["New design", () => send({ do: "new" })],
    ["Open a design file…", () => open(studio, false), ".json"],
    ["Run an IRON script…", () => open(studio, true), ".py"],
    ["Download this design", saving("design")],
    ...section(
      "Restore a draft",
      files.drafts.map(([draft, title]) => [title, () => send({ do: "restore", draft })]),
    ),
  ];

  const examples = () =>
    constants.examples.map(([title, target]): Item => [
      title,
      () => send({ do: "example", title }),
      target,
    ]);

  const exports = (): Item[] => [
    ["Report with playback", saving("report"), ".html"],
    ["Design file", saving("design"), ".json"],
    ...section(
      "Code",
      scene.languages.map(([name, title]) => [title, saving(name)]),
    ),
    ...section(
      "Picture",
      PICTURES.map((view) => [capitalised(view), saving(view), ".svg"]),
    ),
  ];

  return (
    <div className="tv-group">
      <Menu label="File" items={file} />
      <Menu label="Examples" items={examples} />
      <Menu label="Export" items={exports} />
    </div>
  );
}
