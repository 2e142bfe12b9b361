// Explains a PyTorch error that the user has selected or copied.

import * as vscode from "vscode";
import type { Server } from "./server";

export const REVEAL = "gradguard.reveal";
const ESCAPE_OR_CODE_OR_LINK = /\\.|(`+).*?\1|\]\((file:[^\s)]+)\)/g;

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

/** Opens a `file:` URI, at the line that its fragment names. */
export async function reveal(link: string): Promise<void> {
  const uri = vscode.Uri.parse(link);
  const line = Number(uri.fragment.slice(1) || 1) - 1;
  const options = { viewColumn: vscode.ViewColumn.One, selection: new vscode.Range(line, 0, line, 0) };
  await vscode.commands.executeCommand("vscode.open", uri.with({ fragment: "" }), options);
}

async function show(markdown: string): Promise<void> {
  // A webview follows no `file:` link, but may run one command.
  const linked = markdown.replace(ESCAPE_OR_CODE_OR_LINK, (whole, _fence, link?: string) =>
    link ? `](command:${REVEAL}?${encodeURIComponent(JSON.stringify([encodeURI(link)]))})` : whole,
  );
  const body = await vscode.commands.executeCommand<string>("markdown.api.render", linked);
  const panel = vscode.window.createWebviewPanel("gradguard.explanation", "PyTorch error", vscode.ViewColumn.Beside, {
    enableCommandUris: [REVEAL],
  });
  panel.webview.html = `<!DOCTYPE html>
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
    <body style="max-width: 50em; line-height: 1.5">${body}</body>`;
}
