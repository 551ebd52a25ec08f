/** The author's project: where it starts, what it is called and what it depends on. */

import fs from "node:fs";
import path from "node:path";

import { npmInstall } from "./npm.mjs";
import { BuildError, progress } from "./report.mjs";

const ENTRIES = ["agent.ts", "agent.js", "src/agent.ts", "src/agent.js"];
const OTHER_MANAGERS = ["pnpm-lock.yaml", "yarn.lock", "bun.lock"];

/** @typedef {{ name?: string, version?: string, main?: string, dependencies?: Record<string, string> }} Manifest */

/**
 * @typedef {object} Project
 * @property {string} folder
 * @property {string} entry
 * @property {string} name
 * @property {string} version
 * @property {string[]} dependencies
 * @property {string[]} roots Further folders that imports may come from.
 * @property {boolean} trusted Whether the user named it, rather than it turning up in the working directory.
 * @property {string[]} watched Files that would change the build by changing or appearing, though none imports them.
 */

/**
 * @param {string} target A folder or a file.
 * @param {string[]} roots
 * @param {boolean} trusted
 * @returns {Project}
 */
export function findProject(target, roots, trusted) {
  const real = fs.realpathSync(target);
  const isFolder = fs.statSync(real).isDirectory();
  const folder = isFolder ? real : path.dirname(real);
  const manifest = readManifest(path.join(folder, "package.json"));
  const names = isFolder ? [...ENTRIES, manifest.main ?? []].flat() : [real];
  const candidates = names.map((name) => path.resolve(folder, name));
  const entry = candidates.find((file) => fs.existsSync(file));
  if (!entry) throw new BuildError(`${folder} has none of ${names.join(", ")}, and no other \`main\` in package.json`);
  return {
    folder,
    entry,
    name: manifest.name ?? path.parse(real).name,
    version: manifest.version ?? "0.0.0",
    dependencies: Object.keys(manifest.dependencies ?? {}),
    roots: roots.map((root) => fs.realpathSync(root)),
    trusted,
    watched: [...candidates, path.join(folder, "package.json"), path.join(folder, "tsconfig.json")],
  };
}

/**
 * Installs missing dependencies, unless that is not ours to do. The bundler then names what is missing.
 *
 * @param {Project} project
 */
export function installDependencies({ folder, dependencies, trusted }) {
  const missing = dependencies.filter((name) => name !== "acpkit-guest" && !isInstalled(name, folder));
  if (missing.length === 0 || !trusted || OTHER_MANAGERS.some((file) => fs.existsSync(path.join(folder, file)))) return;
  progress(`Installing ${missing.join(", ")}`);
  const failure = npmInstall(folder);
  if (failure) throw new BuildError(`cannot install the dependencies of ${folder}: ${failure}`);
}

/**
 * @param {string} name
 * @param {string} folder
 * @returns {boolean}
 */
function isInstalled(name, folder) {
  const parent = path.dirname(folder);
  return fs.existsSync(path.join(folder, "node_modules", name)) || (parent !== folder && isInstalled(name, parent));
}

/**
 * Like npm, this passes over a byte-order mark.
 *
 * @param {string} file
 */
function readManifest(file) {
  try {
    /** @type {unknown} */
    const manifest = fs.existsSync(file) ? JSON.parse(new TextDecoder().decode(fs.readFileSync(file))) : {};
    return /** @type {Manifest} */ (manifest ?? {});
  } catch (error) {
    throw new BuildError(`cannot read ${file}: ${String(error)}`);
  }
}
