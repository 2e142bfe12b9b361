// The status bar item, shown beside Python files.

import * as vscode from "vscode";
import type { Choice } from "./python";

export class Status implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("gradguard.status", vscode.StatusBarAlignment.Right);
  private readonly listener = vscode.window.onDidChangeActiveTextEditor(() => this.followEditor());

  constructor() {
    this.item.name = "gradguard";
    this.item.command = "gradguard.showLog";
    this.followEditor();
  }

  starting(): void {
    this.set("loading~spin", "Starting");
  }

  running({ server, fallback, folders }: Choice): void {
    const pythons = folders.size > 1 ? [...folders].map(([folder, python]) => [folder.name, python] as const) : [];
    const lines = (pythons.length ? pythons : [["your code", fallback] as const]).map(
      ([name, python]) => `Checking ${name} against Python ${python.version} (${python.path})`,
    );
    if (!server.fixes) {
      lines.push(`Quick fixes are not available on ${server.path}. Set gradguard.serverPython to another CPython.`);
    }
    this.set(server.fixes ? "shield" : "warning", lines.join("\n"));
  }

  failed(reason: string): void {
    this.set("error", reason, new vscode.ThemeColor("statusBarItem.errorBackground"));
  }

  dispose(): void {
    this.item.dispose();
    this.listener.dispose();
  }

  private set(icon: string, tooltip: string, background?: vscode.ThemeColor): void {
    this.item.text = `$(${icon}) gradguard`;
    this.item.tooltip = tooltip;
    this.item.backgroundColor = background;
  }

  private followEditor(): void {
    if (vscode.window.activeTextEditor?.document.languageId === "python") this.item.show();
    else this.item.hide();
  }
}
