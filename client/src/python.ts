// Finds the Python that each folder is checked against, and one that can run the server.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import { PVSC_EXTENSION_ID, PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";

export interface Python {
  path: string;
  version: string;
  /** New enough for the server. */
  runs: boolean;
  /** The bundle holds libcst's parser for it. */
  fixes: boolean;
}

export interface Choice {
  server: Python;
  /** For files outside every folder. */
  fallback: Python;
  folders: Map<vscode.WorkspaceFolder, Python>;
}

/** Its message tells the user what to do, and `setting` is where to do it. */
export class NoPython extends Error {
  constructor(
    message: string,
    readonly setting: string,
  ) {
    super(message);
  }
}

/** Keeps the project's and the environment's modules from shadowing the server's. */
export const ISOLATED = ["-I", "-S"];
const PLAIN_NAMES = ["python3", "python"];
const VERSIONED_NAMES = ["py", ...[15, 14, 13, 12, 11, 10].map((minor) => `python3.${minor}`)];

/** Not in an untrusted workspace, where it could select an interpreter that came with the files. */
export async function pythonExtension(): Promise<PythonExtension | undefined> {
  const usable = vscode.workspace.isTrusted && vscode.extensions.getExtension(PVSC_EXTENSION_ID);
  return usable ? PythonExtension.api().catch(() => undefined) : undefined;
}

export class PythonFinder {
  constructor(
    private readonly launcher: string,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  async choose(): Promise<Choice> {
    const folders = new Map<vscode.WorkspaceFolder, Python>();
    for (const folder of localFolders()) {
      const python = await this.forProject(folder);
      if (python) folders.set(folder, python);
    }
    const project = [...folders.values()][0] ?? (await this.forProject());
    const server = await this.forServer(project);
    return { server, fallback: project ?? server, folders };
  }

  private async forProject(folder?: vscode.WorkspaceFolder): Promise<Python | undefined> {
    const named = await this.fromSetting("python", folder);
    if (named) return named;
    const environments = (await pythonExtension())?.environments;
    const active = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath(folder));
    const selected = active?.executable.uri ? [active.executable.uri.fsPath] : [];
    for (const candidate of [...selected, ...onPath(PLAIN_NAMES)]) {
      const python = await this.probe(candidate, folder);
      if (python) return python;
    }
    return undefined;
  }

  /** The project's own Python comes first, because it parses all of the project's syntax. */
  private async forServer(project?: Python): Promise<Python> {
    const named = await this.fromSetting("serverPython");
    if (named?.runs) return named;
    if (named) {
      throw new NoPython(`gradguard.serverPython is Python ${named.version}. Set it to 3.10 or newer.`, "serverPython");
    }
    if (project?.fixes) return project;
    let withoutFixes = project?.runs ? project : undefined;
    const known = (await pythonExtension())?.environments.known.flatMap((each) => each.executable.uri?.fsPath ?? []);
    for (const candidate of [...onPath([...PLAIN_NAMES, ...VERSIONED_NAMES]), ...(known ?? [])]) {
      const python = await this.probe(candidate);
      if (python?.fixes) return python;
      if (python?.runs) withoutFixes ??= python;
    }
    if (withoutFixes) return withoutFixes;
    const found = project ? `found only Python ${project.version}, which your project can keep` : "found no Python";
    throw new NoPython(
      `gradguard needs Python 3.10 or newer to run, and ${found}. Install one, then put it on PATH or name it in gradguard.serverPython.`,
      "serverPython",
    );
  }

  private async fromSetting(setting: string, folder?: vscode.WorkspaceFolder): Promise<Python | undefined> {
    // VS Code withholds an untrusted workspace's value: see restrictedConfigurations in package.json.
    const value = vscode.workspace.getConfiguration("gradguard", folder).get<string>(setting)?.trim();
    if (!value) return undefined;
    const base = folder?.uri.fsPath ?? homedir();
    const expanded = value.replace(/^~(?=[\\/])/, homedir).replaceAll("${workspaceFolder}", () => base);
    const candidate = path.basename(expanded) === expanded ? onPath([expanded])[0] : path.resolve(base, expanded);
    if (candidate && !mayRun(candidate)) {
      this.log.info(`Not running ${candidate}: it lies in an untrusted workspace`);
      return undefined;
    }
    const python = candidate && (await this.probe(candidate, folder));
    if (python) return python;
    throw new NoPython(`gradguard.${setting} does not name a Python 3 that runs. Correct it, or clear it.`, setting);
  }

  private async probe(candidate: string, folder?: vscode.WorkspaceFolder): Promise<Python | undefined> {
    // Shims such as pyenv's choose the interpreter by the files of the folder they start in.
    const cwd = folder && vscode.workspace.isTrusted ? folder.uri.fsPath : path.dirname(this.launcher);
    try {
      const command = [...ISOLATED, this.launcher, "--probe"];
      const { stdout } = await promisify(execFile)(candidate, command, { cwd, timeout: 20_000, windowsHide: true });
      const python: Python = JSON.parse(stdout);
      this.log.info(`${candidate} is Python ${python.version}`);
      return python;
    } catch (error) {
      this.log.info(`${candidate} is not usable: ${error}`);
      return undefined;
    }
  }
}

function localFolders(): vscode.WorkspaceFolder[] {
  return (vscode.workspace.workspaceFolders ?? []).filter((folder) => folder.uri.scheme === "file");
}

function mayRun(file: string): boolean {
  return vscode.workspace.isTrusted || !vscode.workspace.getWorkspaceFolder(vscode.Uri.file(file));
}

function onPath(names: string[]): string[] {
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  const files = names.map((name) => (process.platform === "win32" ? name.replace(/(\.exe)?$/i, ".exe") : name));
  return folders
    .flatMap((folder) => files.map((file) => path.join(folder, file)))
    .filter((file) => existsSync(file) && mayRun(file));
}
