// The user's settings, and problems that a setting or trust would mend.

import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

/** Its message tells the user what to do. Without a `setting` to do it in, the workspace must be trusted. */
export class SetupProblem extends Error {
  constructor(
    message: string,
    readonly setting?: string,
    readonly folder?: vscode.WorkspaceFolder,
  ) {
    super(message);
  }

  get remedy(): string {
    return this.setting ? "Open Settings" : "Manage Workspace Trust";
  }

  async openRemedy(): Promise<void> {
    if (!this.setting) return vscode.commands.executeCommand("workbench.trust.manage");
    const values = vscode.workspace.getConfiguration("gradguard", this.folder).inspect(this.setting);
    // In a remote window, the User tab shows no setting that belongs to a machine.
    let tab = vscode.env.remoteName ? "openRemoteSettings" : "openSettings";
    if (values?.workspaceValue) tab = "openWorkspaceSettings";
    if (values?.workspaceFolderValue && vscode.workspace.workspaceFile) tab = "openFolderSettings";
    await vscode.commands.executeCommand(`workbench.action.${tab}`, { query: `gradguard.${this.setting}` });
  }
}

/** With `~` and VS Code's variables filled in. Empty if it is not set. */
export function pathSetting(setting: string, folder?: vscode.WorkspaceFolder): string {
  // VS Code withholds an untrusted workspace's value: see restrictedConfigurations in package.json.
  const value = vscode.workspace.getConfiguration("gradguard", folder).get(setting);
  const filled = String(value ?? "")
    .trim()
    .replace(/^~(?=[\\/]|$)/, homedir)
    .replace(/\$\{(\w+)(?::([^}]*))?\}/g, (whole, name, argument) => variable(name, argument, folder) ?? whole);
  return path.basename(filled) === filled ? filled : path.resolve(folder?.uri.fsPath ?? homedir(), filled);
}

function variable(name: string, argument?: string, folder?: vscode.WorkspaceFolder): string | undefined {
  if (name === "userHome") return homedir();
  if (name === "env") return process.env[argument ?? ""];
  if (name !== "workspaceFolder") return undefined;
  return (argument ? vscode.workspace.workspaceFolders?.find((each) => each.name === argument) : folder)?.uri.fsPath;
}

/** Those that the server takes while it runs. */
export function liveSettings(): { diagnosticMode: string; inlayHints: boolean; codeLens: boolean } {
  const settings = vscode.workspace.getConfiguration("gradguard");
  return {
    diagnosticMode: settings.get("diagnosticMode", "openFiles"),
    inlayHints: settings.get("inlayHints", false),
    codeLens: settings.get("codeLens", true),
  };
}
