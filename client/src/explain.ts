// Explains a PyTorch error that the user has selected or copied.

import * as vscode from "vscode";
import { showPage } from "./pages";
import type { Server } from "./server";

export async function explainError(server: Server, inTerminal = ""): Promise<void> {
  const { activeTextEditor: editor, activeNotebookEditor: notebook } = vscode.window;
  const candidates = {
    "the selection in the editor": editor?.document.getText(editor.selection) ?? "",
    "the selection in the terminal": inTerminal,
    "the clipboard": await vscode.env.clipboard.readText(),
    "the notebook's output": notebook ? failureIn(notebook.notebook) : "",
  };
  const texts = Object.fromEntries(Object.entries(candidates).filter(([, text]) => text.trim()));
  const active = (notebook?.notebook ?? editor?.document)?.uri.toString() ?? "";
  const markdown = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title: "gradguard: looking for the write" },
    () => server.execute<string | null>("gradguard.explainFirst", texts, active),
  );
  if (markdown) return showPage("PyTorch error", markdown);
  if (markdown === undefined) return;
  const read = Object.keys(texts).join(" or ");
  const found = read && `There is no PyTorch error about in-place writes, freed graphs or missing gradients in ${read}. `;
  void vscode.window.showInformationMessage(`${found}Select or copy the error, then run this command again.`);
}

/** An extension can read a terminal's selection only through the clipboard. */
export async function explainTerminalError(server: Server): Promise<void> {
  // VS Code goes on offering this command after the terminal with the selection is closed.
  if (!vscode.window.activeTerminal) return explainError(server);
  const before = await vscode.env.clipboard.readText();
  await vscode.env.clipboard.writeText("");
  await vscode.commands.executeCommand("workbench.action.terminal.copySelection");
  const selected = await vscode.env.clipboard.readText();
  await vscode.env.clipboard.writeText(before);
  await explainError(server, selected);
}

/** The error of the cell that failed last. */
function failureIn(notebook: vscode.NotebookDocument): string {
  const order = (cell: vscode.NotebookCell) => cell.executionSummary?.executionOrder ?? 0;
  const cells = notebook.getCells().sort((first, second) => order(second) - order(first));
  const items = cells.flatMap((cell) => cell.outputs.flatMap((output) => output.items));
  const failure = items.find((item) => item.mime === "application/vnd.code.notebook.error");
  if (!failure) return "";
  const { name, message, stack } = JSON.parse(Buffer.from(failure.data).toString());
  return `${stack ?? ""}\n${name}: ${message}`;
}
