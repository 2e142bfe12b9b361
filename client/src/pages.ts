// Shows the server's Markdown beside the editor, and follows its links.

import * as vscode from "vscode";

export const REVEAL = "gradguard.reveal";
const ESCAPE_OR_CODE_OR_LINK = /\\.|(`+).*?\1|\]\(([\w-]+:[^\s)]+#(?:C\d+)?L\d+)\)/g;
const STYLE = `body { max-width: 50em; line-height: 1.5 }
  pre { padding: 0.7em; overflow: auto; background: var(--vscode-textCodeBlock-background) }
  pre code { padding: 0; background: none }
  th, td { padding: 0.2em 1em 0.2em 0; text-align: left; vertical-align: top }`;

const panels = new Map<string, vscode.WebviewPanel>();

/** Replaces the page that has this title. */
export async function showPage(title: string, markdown: string): Promise<void> {
  // A webview follows no `file:` link, but may run one command.
  const linked = markdown.replace(ESCAPE_OR_CODE_OR_LINK, (whole, _fence, link?: string) =>
    link ? `](command:${REVEAL}?${encodeURIComponent(JSON.stringify([encodeURI(link)]))})` : whole,
  );
  const body = await vscode.commands.executeCommand<string>("markdown.api.render", linked);
  let panel = panels.get(title);
  if (!panel) {
    panel = vscode.window.createWebviewPanel("gradguard.page", title, vscode.ViewColumn.Beside, {
      enableCommandUris: [REVEAL],
    });
    panel.onDidDispose(() => panels.delete(title));
    panels.set(title, panel);
  }
  panel.webview.html = `<!DOCTYPE html>
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
    <style>${STYLE}</style><body>${body}</body>`;
  panel.reveal();
}

/** Puts the cursor where a URI's fragment says: `L8` is a line, and `C30L8` a line of a notebook's cell. */
export async function reveal(link: string): Promise<void> {
  const parsed = vscode.Uri.parse(link);
  const [, cell, line = 1] = parsed.fragment.match(/^(?:C(\d+))?L(\d+)/) ?? [];
  const uri = parsed.with({ fragment: "" });
  const selection = new vscode.Range(Number(line) - 1, 0, Number(line) - 1, 0);
  const options = { viewColumn: vscode.ViewColumn.One, selection };
  if (!cell) return vscode.commands.executeCommand("vscode.open", uri, options);
  const notebook = await vscode.workspace.openNotebookDocument(uri);
  const editor = await vscode.window.showTextDocument(notebook.cellAt(Number(cell) - 1).document, options);
  editor.selection = new vscode.Selection(selection.start, selection.start);
}
