// Real VS Code for tests: code-server on loopback with the built VSIX installed, driven through Chromium.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { chromium } from "playwright-core";

export const ROOT = path.resolve(import.meta.dirname, "../..");
export const EDITORS = path.join(ROOT, "build/editor");
const BIN = path.join(EDITORS, "code-server/bin");
const PATIENCE = 180_000;
const QUIET_EDITOR = {
  "workbench.startupEditor": "none",
  "workbench.colorTheme": "Default Dark Modern",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "chat.disableAIFeatures": true,
  "editor.hover.above": false,
  "terminal.integrated.gpuAcceleration": "off",
  "editor.minimap.enabled": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "security.workspace.trust.startupPrompt": "never",
};

export function scratchFolder(t) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), "gradguard-")));
  fs.cpSync(path.join(import.meta.dirname, "programs/project"), path.join(folder, "my project"), { recursive: true });
  t.after(() => fs.rmSync(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

export function write(file, text, mode) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, typeof text === "string" ? text : JSON.stringify(text), { mode });
}

/** An interpreter with no package at all. */
export function barePython(folder, name = "bare") {
  execFileSync("python3", ["-m", "venv", "--without-pip", path.join(folder, name)]);
  return path.join(folder, name, "bin/python");
}

/** Opens `folder`/project, runs `steps` on it, and leaves a screenshot in build/editor if they fail. */
export async function inWorkbench(folder, { trusted = true, firstOnPath = [] }, steps) {
  write(path.join(folder, "data/User/settings.json"), QUIET_EDITOR);
  // code-server needs its own Node: under another, extensions never start.
  const PATH = [BIN, ...firstOnPath, process.env.PATH].join(path.delimiter);
  const homes = { HOME: folder, XDG_CONFIG_HOME: folder, XDG_DATA_HOME: folder, GRADGUARD_CACHE_DIR: folder };
  const env = { ...process.env, ...homes, PATH, EXTENSIONS_GALLERY: "{}" };
  const launcher = path.join(BIN, "code-server");
  const storage = ["--user-data-dir", path.join(folder, "data"), "--extensions-dir", path.join(folder, "extensions")];
  execFileSync(launcher, [...storage, "--install-extension", path.join(EDITORS, "gradguard.vsix")], { env });

  const flags = ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check"];
  if (trusted) flags.push("--disable-workspace-trust");
  const server = spawn(launcher, [...storage, ...flags], { env, detached: true, stdio: ["ignore", "pipe", "ignore"] });
  const exited = once(server, "exit");
  let browser, workbench;
  try {
    const address = await addressOf(server);
    const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
    const page = await browser.newPage({
      viewport: { width: 1280, height: 800 },
      deviceScaleFactor: 1.5,
      permissions: ["clipboard-read", "clipboard-write"],
    });
    page.setDefaultTimeout(PATIENCE);
    workbench = new Workbench(page);
    await page.goto(`${address}?folder=${encodeURIComponent(path.join(folder, "my project"))}`);
    await steps(workbench);
  } catch (error) {
    await workbench?.screenshot("failure");
    throw error;
  } finally {
    await browser?.close();
    if (server.exitCode === null) process.kill(-server.pid, "SIGKILL");
    await exited;
  }
}

function addressOf(server) {
  return new Promise((resolve, reject) => {
    let output = "";
    server.stdout.on("data", (chunk) => {
      const address = (output += chunk).match(/http:\/\/127\.0\.0\.1:\d+\//);
      if (address) resolve(address[0]);
    });
    server.on("exit", () => reject(new Error(`code-server stopped: ${output}`)));
  });
}

class Workbench {
  constructor(page) {
    this.page = page;
    this.panel = page.frameLocator("iframe.webview:visible >> nth=-1").frameLocator("#active-frame");
    this.squiggles = page.locator(".squiggly-error, .squiggly-warning");
    this.hover = page.locator(".monaco-hover:visible");
    this.status = page.locator('.statusbar-item[id$="gradguard.status"]');
  }

  async open(name) {
    await this.page.locator(".explorer-folders-view .monaco-list-row", { hasText: name }).dblclick();
    await this.page.locator(`.monaco-editor[data-uri*="${name}"]`).first().waitFor();
  }

  async command(title) {
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-box input").fill(`>${title}`);
    await this.page.locator(".quick-input-list .monaco-list-row", { hasText: title }).first().click();
  }

  line(code) {
    // The editor draws spaces as no-break spaces.
    const pattern = code.replace(/[^\w ]/g, "\\$&").replaceAll(" ", "\\s");
    return this.page.locator(".view-line", { hasText: new RegExp(pattern) });
  }

  problem(text) {
    return this.page.locator(".markers-panel .monaco-list-row", { hasText: text }).first();
  }

  async switchThemeTo(kind) {
    await this.command("Preferences: Toggle between Light/Dark Themes");
    await this.page.locator(kind === "Dark" ? ".monaco-workbench.vs-dark" : ".monaco-workbench.vs").waitFor();
  }

  notification(text) {
    return this.page.locator(".notification-list-item", { hasText: text });
  }

  /** Squiggles take no mouse events, so they are reached by their coordinates. */
  async squigglePoint() {
    let box = null;
    while (!box) box = await this.squiggles.first().boundingBox();
    return [box.x + 10, box.y + box.height / 2];
  }

  /** The hover's text, once it holds `expected`. */
  async readHover(expected) {
    for (let tries = 0; ; tries++) {
      await this.page.mouse.move(0, 0);
      await this.page.mouse.move(...(await this.squigglePoint()), { steps: 3 });
      try {
        return await this.hover.filter({ hasText: expected }).innerText({ timeout: 5000 });
      } catch (error) {
        if (tries === PATIENCE / 5000) throw error;
      }
    }
  }

  async applyFirstFix() {
    const menu = this.page.locator(".action-widget .monaco-list-row.action").first();
    const lightbulb = this.page.locator('.lightBulbWidget:visible, [class*="codicon-gutter-lightbulb"]:visible');
    // The request that the click has set off cancels one that comes too soon.
    const cancelled = this.page.getByText("No code actions available").first();
    for (let tries = 0; tries < 5 && !(await menu.isVisible()); tries++) {
      await this.page.mouse.move(0, 0);
      // In a notebook, Escape may also leave the cell, so the click comes after it.
      await this.page.keyboard.press("Escape");
      await cancelled.waitFor({ state: "detached" });
      await this.page.mouse.click(...(await this.squigglePoint()));
      await lightbulb.first().waitFor();
      await this.page.keyboard.press("Control+.");
      await menu.or(cancelled).first().waitFor();
    }
    await this.screenshot("lightbulb");
    await this.page.keyboard.press("Enter");
  }

  /** How many pixels of the popup are out of sight, once it shows its Quick Fix. */
  async hiddenInHover() {
    await this.hover.getByRole("button", { name: "Quick Fix" }).waitFor({ state: "attached" });
    return this.hover.locator(".monaco-hover-content").evaluate((each) => each.scrollHeight - each.clientHeight);
  }

  /** For the manual: the editor, down to the end of the popup. */
  async screenshotHover(name) {
    const editor = await this.page.locator(".part.editor").boundingBox();
    const hover = await this.hover.boundingBox();
    await this.screenshot(name, { ...editor, height: hover.y + hover.height + 12 - editor.y });
  }

  screenshot(name, clip) {
    return this.page.screenshot({ path: path.join(EDITORS, "screenshots", `${name}.png`), clip });
  }
}
