-- What a user does in Neovim. Run in programs/project; a failed assertion is a non-zero exit status.

local function wait_for(what, condition)
  assert(vim.wait(60000, condition, 20), "still waiting for " .. what)
end

vim.cmd("filetype on")
vim.cmd.edit("model.py")
wait_for("the squiggle", function()
  local first = vim.diagnostic.get(0)[1]
  return first and first.severity == vim.diagnostic.severity.ERROR
end)
local squiggles = vim.diagnostic.get(0)
assert(#squiggles == 1 and squiggles[1].code == "saved-modified", vim.inspect(squiggles))

vim.api.nvim_win_set_cursor(0, { squiggles[1].lnum + 1, squiggles[1].col })
vim.lsp.buf.hover()
wait_for("the hover", function()
  return vim.b.lsp_floating_preview
end)
local hover = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview), 0, -1, true)
assert(table.concat(hover):find("self.relu", 1, true), vim.inspect(hover))

vim.lsp.buf.code_action({
  apply = true,
  filter = function(action)
    return action.isPreferred
  end,
})
wait_for("the squiggle to go", function()
  return #vim.diagnostic.get(0) == 0
end)
vim.cmd.write()
