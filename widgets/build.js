// Bundles src/ into dist/, beside the licence of every library that went in.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { metafile } = await build({
  entryPoints: [
    { in: "src/index.tsx", out: "studio" },
    { in: "src/styles/index.css", out: "studio" },
    { in: "src/small/stepper.ts", out: "stepper" },
    { in: "src/small/viewer.ts", out: "viewer" },
    { in: "src/small/small.css", out: "small" },
  ],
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
writeFileSync("dist/licences.txt", notices.join(`\n${"-".repeat(80)}\n\n`));
