import * as vscode from "vscode";
import { explainError, explainTerminalError } from "./explain";
import { REVEAL, reveal, showPage } from "./pages";
import { pythonExtension } from "./python";
import { Server, SHOW_RULE } from "./server";
import { Status } from "./status";

let running: Server | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("gradguard", { log: true });
  const status = new Status();
  const server = (running = new Server(context.asAbsolutePath("launch.py"), log, status));

  let interpreterListener: vscode.Disposable | undefined;
  async function followInterpreter(): Promise<void> {
    const environments = (await pythonExtension())?.environments;
    interpreterListener ??= environments?.onDidChangeActiveEnvironmentPath(() => server.restart());
  }

  context.subscriptions.push(
    log,
    status,
    { dispose: () => interpreterListener?.dispose() },
    vscode.commands.registerCommand("gradguard.restart", () => server.restart()),
    vscode.commands.registerCommand("gradguard.showLog", () => log.show()),
    vscode.commands.registerCommand("gradguard.checkWorkspace", () => checkWorkspace(server)),
    vscode.commands.registerCommand("gradguard.explainError", () => explainError(server)),
    vscode.commands.registerCommand("gradguard.explainTerminalError", () => explainTerminalError(server)),
    vscode.commands.registerCommand(SHOW_RULE, (rule: string) => showRule(server, rule)),
    vscode.commands.registerCommand(REVEAL, reveal),
    vscode.extensions.onDidChange(followInterpreter),
    vscode.workspace.onDidChangeWorkspaceFolders(() => server.restart()),
    vscode.workspace.onDidGrantWorkspaceTrust(() => followInterpreter().then(() => server.restart())),
    vscode.workspace.onDidChangeConfiguration((change) => {
      const changed = (setting: string) => change.affectsConfiguration(`gradguard.${setting}`);
      if (changed("diagnosticMode")) server.followsWorkspace = false;
      if (changed("python") || changed("serverPython")) void server.restart();
      else if (change.affectsConfiguration("gradguard")) void server.sendSettings();
    }),
  );
  await followInterpreter();
  await server.restart();
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}

async function checkWorkspace(server: Server): Promise<void> {
  const before = server.followsWorkspace;
  server.followsWorkspace = true; // already now, so that a restart carries the check on
  const checked = await server.execute<{ findings: number; cancelled?: boolean }>("gradguard.check");
  if (checked?.cancelled) server.followsWorkspace &&= before;
  if (checked?.findings) await vscode.commands.executeCommand("workbench.actions.view.problems");
}

async function showRule(server: Server, rule: string): Promise<void> {
  const markdown = await server.execute<string>("gradguard.rule", rule);
  if (markdown) await showPage("gradguard rule", markdown);
}
