import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { test } from "node:test";
import { EDITORS, ROOT, scratchFolder, write } from "./workbench.mjs";

test("Neovim, set up as the manual says, shows the squiggle and the hover and applies the fix", (t) => {
  const folder = scratchFolder(t);
  const [, setUp] = fs.readFileSync(path.join(ROOT, "docs/editors.md"), "utf8").match(/```lua\n([^]*?)```/);
  write(path.join(folder, "init.lua"), setUp);
  const PATH = [path.join(ROOT, ".venv/bin"), process.env.PATH].join(path.delimiter);
  const steps = path.join(import.meta.dirname, "neovim.lua");
  const flags = ["--headless", "-n", "-i", "NONE", "-u", path.join(folder, "init.lua"), "-l", steps];
  execFileSync(path.join(EDITORS, "nvim/bin/nvim"), flags, {
    cwd: path.join(folder, "my project"),
    env: { ...process.env, PATH, XDG_STATE_HOME: folder, GRADGUARD_CACHE_DIR: folder },
    timeout: 200_000,
  });
  assert.match(fs.readFileSync(path.join(folder, "my project/model.py"), "utf8"), /out = out \+ x/);
});
