// The status bar item, shown beside Python files.

import * as vscode from "vscode";
import type { Choice, Python } from "./python";

export const RESTRICTED =
  "In Restricted Mode, gradguard ignores the Python that this workspace or the Python extension names, so it may miss findings in code that uses your packages.";

export class Status implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("gradguard.status", vscode.StatusBarAlignment.Right);
  private readonly listeners = vscode.Disposable.from(
    vscode.window.onDidChangeActiveTextEditor(() => this.followEditor()),
    vscode.window.onDidChangeActiveNotebookEditor(() => this.followEditor()),
  );

  constructor() {
    this.item.name = "gradguard";
    this.item.command = "gradguard.showLog";
    this.followEditor();
  }

  starting(): void {
    this.set("loading~spin", "Starting");
  }

  running({ server, fallback, folders, problems }: Choice): void {
    const describe = (name: string, { version, path }: Python) =>
      `Checking ${name} against ${version ? `Python ${version}` : "the packages of its environment"} (${path})`;
    const lines = [...folders].map(([folder, python]) => describe(folder.name, python));
    if (!lines.length) lines.push(describe("open files", fallback));
    const warnings = problems.map((problem) => problem.message);
    if (!vscode.workspace.isTrusted) warnings.push(RESTRICTED);
    if (!server.fixes) {
      warnings.push(`Quick fixes are not available on ${server.path}. Set gradguard.serverPython to another CPython.`);
    }
    this.set(warnings.length ? "warning" : "shield", [...lines, ...warnings].join("\n"));
  }

  failed(reason: string): void {
    this.set("error", reason, new vscode.ThemeColor("statusBarItem.errorBackground"));
  }

  dispose(): void {
    this.item.dispose();
    this.listeners.dispose();
  }

  private set(icon: string, tooltip: string, background?: vscode.ThemeColor): void {
    this.item.text = `$(${icon}) gradguard`;
    this.item.tooltip = tooltip;
    this.item.backgroundColor = background;
  }

  private followEditor(): void {
    const { activeTextEditor, activeNotebookEditor } = vscode.window;
    if (activeTextEditor?.document.languageId === "python" || activeNotebookEditor) this.item.show();
    else this.item.hide();
  }
}
