// Bundles src/ into dist/, beside the licence of every library that went in.
// `node build.js NAME` builds just one bundle.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { parse } from "node:path";
import { build } from "esbuild";

const [, , only] = process.argv;
const entries = [
  { in: "src/index.tsx", out: "studio" },
  { in: "src/styles/index.css", out: "studio" },
  ...readdirSync("src/entries").map((file) => ({
    in: `src/entries/${file}`,
    out: parse(file).name,
  })),
];

const { metafile } = await build({
  entryPoints: entries.filter(({ out }) => !only || out === only),
  outdir: "dist",
  bundle: true,
  minify: true,
  format: "esm",
  legalComments: "none",
  metafile: true,
  target: ["chrome123", "firefox120", "safari17.5"],
  // React has this built in; the package only fills in for older versions.
  alias: { "react-compiler-runtime": "react/compiler-runtime" },
  define: { "process.env.NODE_ENV": '"production"' },
});

const folders = Object.keys(metafile.inputs).flatMap(
  (file) => file.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [],
);
const notices = [...new Set(folders)].sort().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
  return `${name} ${version} (${license})\n\n${readFileSync(`${folder}/${file}`, "utf8").trim()}\n`;
});
if (!only) writeFileSync("dist/licences.txt", notices.join(`\n${"-".repeat(80)}\n\n`));
