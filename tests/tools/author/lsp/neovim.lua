-- Edits a playbook as a user would, and prints what Neovim then holds.
local function wait_for(count)
  assert(vim.wait(30000, function() return #vim.diagnostic.get(0) == count end, 10), "timed out")
end

local function ask(method, line, character, more)
  local params = vim.tbl_extend("force", more, {
    textDocument = { uri = vim.uri_from_bufnr(0) },
    position = { line = line, character = character },
  })
  return select(2, next(vim.lsp.buf_request_sync(0, method, params, 30000))).result
end

local ok, problem = pcall(function()
  wait_for(1)
  local found = vim.diagnostic.get(0)[1]
  local seen = {
    code = found.code or found.user_data.lsp.code,
    underlined = vim.fn.getline(found.lnum + 1):sub(found.col + 1, found.end_col),
  }

  local here = { line = found.lnum, character = 0 }
  local more = { range = { start = here, ["end"] = here }, context = { diagnostics = {} } }
  local fix = ask("textDocument/codeAction", found.lnum, 0, more)[1]
  vim.lsp.util.apply_workspace_edit(fix.edit, vim.lsp.get_client_by_id(1).offset_encoding)
  wait_for(0)
  seen.mended = vim.trim(vim.fn.getline(found.lnum + 1))

  local typed = '      condition: "account.'
  vim.fn.setline(found.lnum + 1, typed)
  wait_for(1)
  local items = ask("textDocument/completion", found.lnum, #typed, {})
  seen.offered = vim.tbl_map(function(item) return item.label end, items)
  io.stdout:write(vim.fn.json_encode(seen))
end)
io.stderr:write(problem or "")
vim.cmd(ok and "qa!" or "cquit")
