// Explains a PyTorch error that the user has selected or copied.

import * as vscode from "vscode";
import type { Server } from "./server";

export async function explainError(server: Server): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const text = editor?.document.getText(editor.selection).trim() || (await vscode.env.clipboard.readText()).trim();
  if (!text) {
    void vscode.window.showInformationMessage("Select or copy PyTorch's error message, then run this command again.");
    return;
  }
  const markdown = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title: "gradguard: looking for the write" },
    () => server.execute<string>("gradguard.explain", text, editor?.document.uri.toString() ?? ""),
  );
  if (markdown) await show(markdown);
}

async function show(markdown: string): Promise<void> {
  const body = await vscode.commands.executeCommand<string>("markdown.api.render", markdown);
  const panel = vscode.window.createWebviewPanel("gradguard.explanation", "gradguard: Error", vscode.ViewColumn.Beside);
  panel.webview.html = `<!DOCTYPE html>
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
    <body style="max-width: 50em; line-height: 1.5">${body}</body>`;
}
