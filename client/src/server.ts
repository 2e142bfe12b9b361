// Starts and restarts the bundled server.

import * as path from "node:path";
import * as vscode from "vscode";
import { ExecuteCommandRequest, LanguageClient, State } from "vscode-languageclient/node";
import { type Choice, ISOLATED, NoPython, PythonFinder } from "./python";
import type { Status } from "./status";

export class Server {
  private client?: LanguageClient;
  private restarts = Promise.resolve();
  private restartQueued = false;

  constructor(
    private readonly launcher: string,
    private readonly log: vscode.LogOutputChannel,
    private readonly status: Status,
  ) {}

  /** One at a time, with at most one waiting. */
  restart(): Promise<void> {
    if (!this.restartQueued) {
      this.restartQueued = true;
      this.restarts = this.restarts.then(async () => {
        this.restartQueued = false;
        await this.stop();
        await this.start().catch((error) => void this.report(error));
      });
    }
    return this.restarts;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error) => this.log.warn(`The server did not stop cleanly: ${error}`));
  }

  /** Undefined if the server cannot start; the user has then been told why. */
  async execute<Result>(command: string, ...parameters: unknown[]): Promise<Result | undefined> {
    await this.restarts;
    if (!this.client?.isRunning()) await this.restart();
    if (!this.client?.isRunning()) return undefined;
    return this.client.sendRequest(ExecuteCommandRequest.type, { command, arguments: parameters });
  }

  private async start(): Promise<void> {
    this.status.starting();
    const choice = await new PythonFinder(this.launcher, this.log).choose();
    this.log.info(`Starting the server on ${choice.server.path}`);
    const client = this.createClient(choice);
    client.onDidChangeState(({ newState }) => {
      if (client !== this.client) return;
      if (newState === State.Running) this.status.running(choice);
      if (newState === State.Stopped) this.status.failed("The server stopped. Click to read its log.");
    });
    this.client = client;
    await client.start();
  }

  private createClient({ server, fallback, folders }: Choice): LanguageClient {
    const options = { cwd: path.dirname(this.launcher) };
    return new LanguageClient(
      "gradguard",
      "gradguard",
      { command: server.path, args: [...ISOLATED, this.launcher], options },
      {
        // Not every scheme: the old side of a diff is Python too.
        documentSelector: [
          ...["file", "untitled", "vscode-vfs"].map((scheme) => ({ scheme, language: "python" })),
          { notebook: "*", language: "python" },
        ],
        outputChannel: this.log,
        initializationOptions: () => ({
          python: fallback.path,
          folderPythons: Object.fromEntries([...folders].map(([folder, python]) => [folder.uri, python.path])),
          inlayHints: inlayHints(),
        }),
      },
    );
  }

  async sendSettings(): Promise<void> {
    await this.restarts;
    const settings = { gradguard: { inlayHints: inlayHints() } };
    if (this.client?.isRunning()) await this.client.sendNotification("workspace/didChangeConfiguration", { settings });
  }

  private async report(error: unknown): Promise<void> {
    const message = error instanceof NoPython ? error.message : "gradguard's server did not start. Its log says why.";
    this.log.error(String(error));
    this.status.failed(message);
    const buttons = error instanceof NoPython ? ["Open Settings", "Show Log"] : ["Show Log"];
    const clicked = await vscode.window.showErrorMessage(message, ...buttons);
    if (clicked === "Show Log") this.log.show();
    if (clicked === "Open Settings" && error instanceof NoPython) {
      await vscode.commands.executeCommand("workbench.action.openSettings", `gradguard.${error.setting}`);
    }
  }
}

function inlayHints(): boolean {
  return vscode.workspace.getConfiguration("gradguard").get("inlayHints", false);
}
