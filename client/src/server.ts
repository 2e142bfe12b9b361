// Starts and restarts the bundled server.

import * as path from "node:path";
import * as vscode from "vscode";
import { ExecuteCommandRequest, LanguageClient, State } from "vscode-languageclient/node";
import { type Choice, ISOLATED, PythonFinder } from "./python";
import { liveSettings, SetupProblem } from "./settings";
import { RESTRICTED, type Status } from "./status";

export const SHOW_RULE = "gradguard.showRule";

export class Server {
  /** Once the user has checked the workspace, its findings stay up to date, also across restarts. */
  followsWorkspace = false;
  private toldOfTrust = false;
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

  /** Undefined if the server cannot start; the user has then been told why. Also if it restarts meanwhile. */
  async execute<Result>(command: string, ...parameters: unknown[]): Promise<Result | undefined> {
    await this.restarts;
    if (!this.client?.isRunning()) await this.restart();
    const client = this.client;
    if (!client?.isRunning()) return undefined;
    try {
      return await client.sendRequest(ExecuteCommandRequest.type, { command, arguments: parameters });
    } catch (error) {
      if (client === this.client) throw error;
      return undefined;
    }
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
    for (const problem of choice.problems) {
      const python = problem.folder ? choice.folders.get(problem.folder) : undefined;
      const instead = python ?? (problem.setting === "python" ? choice.fallback : choice.server);
      void this.warn(problem, `Using ${instead.path} instead.`);
    }
    if (!vscode.workspace.isTrusted && !this.toldOfTrust) void this.warn(new SetupProblem(RESTRICTED));
    this.toldOfTrust = true;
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
        markdown: { isTrusted: { enabledCommands: [SHOW_RULE] } },
        initializationOptions: () => ({
          python: fallback.path,
          folderPythons: Object.fromEntries([...folders].map(([folder, python]) => [folder.uri, python.path])),
          compactHovers: true,
          ruleLink: `command:${SHOW_RULE}?%22{rule}%22`,
          ...this.settings(),
        }),
      },
    );
  }

  async sendSettings(): Promise<void> {
    await this.restarts;
    const settings = { gradguard: this.settings() };
    if (this.client?.isRunning()) await this.client.sendNotification("workspace/didChangeConfiguration", { settings });
  }

  private settings(): object {
    return { ...liveSettings(), ...(this.followsWorkspace && { diagnosticMode: "workspace" }) };
  }

  private async warn(problem: SetupProblem, outcome = ""): Promise<void> {
    this.log.warn(problem.message);
    const clicked = await vscode.window.showWarningMessage(`${problem.message} ${outcome}`.trim(), problem.remedy);
    if (clicked) await problem.openRemedy();
  }

  private async report(error: unknown): Promise<void> {
    const problem = error instanceof SetupProblem ? error : undefined;
    const message = problem?.message ?? "gradguard's server did not start. Its log says why.";
    this.log.error(String(error));
    this.status.failed(message);
    const clicked = await vscode.window.showErrorMessage(message, ...(problem ? [problem.remedy] : []), "Show Log");
    if (clicked === "Show Log") this.log.show();
    else if (clicked) await problem?.openRemedy();
  }
}
