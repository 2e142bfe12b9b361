// Finds the Python that each folder is checked against, and one that can run the server.

import { execFile } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import * as path from "node:path";
import { promisify } from "node:util";
import { PVSC_EXTENSION_ID, PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";
import { pathSetting, SetupProblem } from "./settings";

export interface Python {
  path: string;
  /** Unknown for an environment that is read but may not be run. */
  version?: string;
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
  /** Settings that were passed over. */
  problems: SetupProblem[];
}

/** Keeps the project's and the environment's modules from shadowing the server's. */
export const ISOLATED = ["-I", "-S"];
const IN_AN_ENVIRONMENT = process.platform === "win32" ? ["Scripts/python.exe", "python.exe"] : ["bin/python"];
const PLAIN_NAMES = ["python3", "python"];
const VERSIONED_NAMES = ["py", ...[15, 14, 13, 12, 11, 10].map((minor) => `python3.${minor}`)];

/** Not in an untrusted workspace, where it could select an interpreter that came with the files. */
export async function pythonExtension(): Promise<PythonExtension | undefined> {
  const usable = vscode.workspace.isTrusted && vscode.extensions.getExtension(PVSC_EXTENSION_ID);
  return usable ? PythonExtension.api().catch(() => undefined) : undefined;
}

export class PythonFinder {
  private readonly problems = new Map<string, SetupProblem>();

  constructor(
    private readonly launcher: string,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  /** Throws a SetupProblem if nothing can run the server. */
  async choose(): Promise<Choice> {
    const folders = new Map<vscode.WorkspaceFolder, Python>();
    for (const folder of localFolders()) {
      const python = await this.forProject(folder);
      if (python) folders.set(folder, python);
    }
    const project = [...folders.values()][0] ?? (await this.forProject());
    const server = await this.forServer(project);
    return { server, fallback: project ?? server, folders, problems: [...this.problems.values()] };
  }

  private async forProject(folder?: vscode.WorkspaceFolder): Promise<Python | undefined> {
    const named = await this.fromSetting("python", folder);
    if (named) return named;
    const environments = (await pythonExtension())?.environments;
    const active = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath(folder));
    const selected = active?.executable.uri ? [active.executable.uri.fsPath] : [];
    const own = folder ? [path.join(folder.uri.fsPath, ".venv")].filter(isEnvironment) : [];
    for (const candidate of [...selected, ...own, ...onPath(PLAIN_NAMES)]) {
      const python = await this.probe(candidate, folder);
      if (typeof python !== "string") return python;
    }
    return undefined;
  }

  /** The project's own Python comes first, because it parses all of the project's syntax. */
  private async forServer(project?: Python): Promise<Python> {
    const named = await this.fromSetting("serverPython");
    if (named?.runs) return named;
    if (named?.version) this.passOver("serverPython", named.path, `is Python ${named.version}, older than 3.10`);
    if (project?.fixes) return project;
    let withoutFixes = project?.runs ? project : undefined;
    const known = (await pythonExtension())?.environments.known.flatMap((each) => each.executable.uri?.fsPath ?? []);
    for (const candidate of [...onPath([...PLAIN_NAMES, ...VERSIONED_NAMES]), ...(known ?? [])]) {
      const python = await this.probe(candidate);
      if (typeof python === "string") continue;
      if (python.fixes) return python;
      if (python.runs) withoutFixes ??= python;
    }
    if (withoutFixes) return withoutFixes;
    throw [...this.problems.values()][0] ?? noPython(project);
  }

  private async fromSetting(setting: string, folder?: vscode.WorkspaceFolder): Promise<Python | undefined> {
    const value = pathSetting(setting, folder);
    if (!value) return undefined;
    const nearby = [path.resolve(folder?.uri.fsPath ?? "", value)].filter((each) => folder && isEnvironment(each));
    const candidate = path.isAbsolute(value) ? value : [...nearby, ...onPath([value])][0];
    const python = candidate ? await this.probe(candidate, folder) : "is not on PATH";
    if (typeof python !== "string") return python;
    if (!candidate || mayRun(candidate)) this.passOver(setting, value, python, folder);
    return undefined;
  }

  private passOver(setting: string, value: string, reason: string, folder?: vscode.WorkspaceFolder): void {
    // A notification makes a link of `[text](target)`.
    const message = `gradguard.${setting} names ${value}, which ${reason}.`.replaceAll("](", "] (");
    this.problems.set(message, new SetupProblem(message, setting, folder));
  }

  /** Takes an interpreter or an environment's folder. A string says why it is of no use. */
  private async probe(candidate: string, folder?: vscode.WorkspaceFolder): Promise<Python | string> {
    const python = await this.describe(candidate, folder);
    const outcome = typeof python === "string" ? python : `is Python ${python.version ?? "of an untrusted workspace"}`;
    this.log.info(`${candidate} ${outcome}`);
    return python;
  }

  private async describe(candidate: string, folder?: vscode.WorkspaceFolder): Promise<Python | string> {
    if (!mayRun(candidate)) {
      // The server reads an environment as files.
      const environment = [".", "..", "../.."].map((up) => path.resolve(candidate, up)).find(isEnvironment);
      return environment ? { path: environment, runs: false, fixes: false } : "lies in an untrusted workspace";
    }
    if (!existsSync(candidate)) return "does not exist";
    const inside = IN_AN_ENVIRONMENT.map((name) => path.join(candidate, name));
    const file = statSync(candidate).isDirectory() ? inside.find(existsSync) : candidate;
    if (!file) return `is a folder without ${IN_AN_ENVIRONMENT[0]}`;
    // Shims such as pyenv's choose the interpreter by the files of the folder they start in.
    const cwd = folder && vscode.workspace.isTrusted ? folder.uri.fsPath : path.dirname(this.launcher);
    try {
      const command = [...ISOLATED, this.launcher, "--probe"];
      const { stdout } = await promisify(execFile)(file, command, { cwd, timeout: 60_000, windowsHide: true });
      return JSON.parse(stdout);
    } catch (error) {
      return whyItFailed(error as Failure);
    }
  }
}

interface Failure {
  code?: string | number;
  killed?: boolean;
  stderr?: string;
}

function whyItFailed({ code, killed, stderr }: Failure): string {
  if (code === "EACCES") return "is not executable";
  if (killed) return "did not answer within a minute";
  const complaint = stderr?.trim().split("\n").at(-1)?.slice(0, 200);
  return `did not run as Python 3${complaint ? ` (${complaint})` : ""}`;
}

function noPython(project?: Python): SetupProblem {
  if (!vscode.workspace.isTrusted) {
    return new SetupProblem(
      "gradguard cannot start in Restricted Mode: it may not run this workspace's Python, and found no other of 3.10 or newer. Trust the workspace.",
    );
  }
  const found = project ? `found only Python ${project.version}, which your project can keep` : "found no Python";
  return new SetupProblem(
    `gradguard needs Python 3.10 or newer to run, and ${found}. Install one, then put it on PATH or name it in gradguard.serverPython.`,
    "serverPython",
  );
}

function isEnvironment(folder: string): boolean {
  return ["pyvenv.cfg", "conda-meta"].some((mark) => existsSync(path.join(folder, mark)));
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
