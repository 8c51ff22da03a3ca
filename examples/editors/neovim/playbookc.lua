-- Copy this file to ~/.config/nvim/plugin/. It needs Neovim 0.7 or later, and no plugins.
local client
local MATCHES = "playbookc.matches"
local group = vim.api.nvim_create_augroup("playbookc", {})
local marks = vim.api.nvim_create_namespace("playbookc")

local function ask(buffer, method, params, handler)
  local server = vim.lsp.get_client_by_id(client)
  if server and vim.fn.has("nvim-0.11") == 1 then
    server:request(method, params, handler, buffer)
  elseif server then
    server.request(method, params, handler, buffer)
  end
end

-- Drawn here, as `vim.lsp.codelens` may skip a refresh or keep a lens that has gone, and so show
-- stale figures as fresh.
local function show_lenses(buffer)
  local params = { textDocument = { uri = vim.uri_from_bufnr(buffer) } }
  ask(buffer, "textDocument/codeLens", params, function(_, lenses)
    if not vim.api.nvim_buf_is_loaded(buffer) then return end
    vim.api.nvim_buf_clear_namespace(buffer, marks, 0, -1)
    for _, lens in ipairs(lenses or {}) do
      local at = lens.range.start
      local line = { { (" "):rep(at.character) }, { lens.command.title, "Comment" } }
      local mark = { virt_lines = { line }, virt_lines_above = true, strict = false }
      if lens.command.command ~= MATCHES then -- which has nothing to say until it is run
        vim.api.nvim_buf_set_extmark(buffer, marks, at.line, 0, mark)
      end
    end
  end)
end

-- Shows the cases of the rule that the cursor is in, in a window that is never written to disk.
local function show_cases(buffer)
  local cursor = vim.fn.line(".") - 1
  local params = { textDocument = { uri = vim.uri_from_bufnr(buffer) } }
  ask(buffer, "textDocument/codeLens", params, function(_, lenses)
    local nearest
    for _, lens in ipairs(lenses or {}) do
      local line = lens.range.start.line
      local is_nearer = line <= cursor and (not nearest or line > nearest.range.start.line)
      if lens.command.command == MATCHES and is_nearer then nearest = lens end
    end
    if not nearest then return vim.notify("Put the cursor in a rule that has a lens.") end
    local command = { command = MATCHES, arguments = nearest.command.arguments }
    ask(buffer, "workspace/executeCommand", command, function(_, text)
      if type(text) ~= "string" then return end
      vim.cmd("new | setlocal buftype=nofile bufhidden=wipe noswapfile nomodeline")
      vim.api.nvim_buf_set_lines(0, 0, -1, false, vim.split(text, "\n"))
      vim.bo.modifiable = false
    end)
  end)
end

local function show_all_lenses()
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if vim.lsp.buf_is_attached(buffer, client) then show_lenses(buffer) end
  end
  return vim.NIL
end

local function attached(_, buffer)
  vim.api.nvim_clear_autocmds({ group = group, buffer = buffer })
  vim.api.nvim_create_autocmd({ "TextChanged", "InsertLeave", "BufEnter", "FocusGained" }, {
    group = group,
    buffer = buffer,
    callback = function() show_lenses(buffer) end,
  })
  local function define(name, action) vim.api.nvim_buf_create_user_command(buffer, name, action, {}) end
  local function run(command)
    local params = { command = command, arguments = { vim.uri_from_bufnr(buffer) } }
    ask(buffer, "workspace/executeCommand", params)
  end
  define("PlaybookcBacktest", function() run("playbookc.backtest") end)
  define("PlaybookcTest", function() run("playbookc.test") end)
  define("PlaybookcCases", function() show_cases(buffer) end)
  show_lenses(buffer)
end

vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile" }, {
  group = group,
  pattern = {
    "*.{playbook,definitions}.{yaml,yml,json}",
    "*.{tests,test}.{yaml,yml}",
    "*.catalog.sql",
    "*/catalog/*.sql",
  },
  callback = function(event)
    -- The server finds each file's project by itself, so one serves them all.
    if not (client and vim.lsp.get_client_by_id(client)) then
      local start = vim.lsp.start or vim.lsp.start_client -- 0.7 has only the second
      local capabilities = vim.lsp.protocol.make_client_capabilities()
      capabilities.workspace.codeLens = { refreshSupport = true }
      client = start({
        name = "playbookc",
        cmd = { "playbookc", "lsp" },
        root_dir = vim.fn.getcwd(),
        capabilities = capabilities,
        init_options = { showsCases = true },
        handlers = { ["workspace/codeLens/refresh"] = show_all_lenses },
        on_attach = attached,
      })
    end
    if client then
      vim.lsp.buf_attach_client(event.buf, client)
      vim.bo[event.buf].omnifunc = "v:lua.vim.lsp.omnifunc"
    end
  end,
})
