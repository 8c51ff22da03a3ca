-- Copy this file to ~/.config/nvim/plugin/. It needs Neovim 0.7 or later, and no plugins.
local client

vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile" }, {
  group = vim.api.nvim_create_augroup("playbookc", {}),
  -- Test files are sent too, so that renaming a label sees their unsaved text.
  pattern = { "*.playbook.{yaml,yml,json}", "*.tests.{yaml,yml}", "*.catalog.sql", "*/catalog/*.sql" },
  callback = function(event)
    -- The server finds each file's project by itself, so one serves them all.
    if not (client and vim.lsp.get_client_by_id(client)) then
      local start = vim.lsp.start or vim.lsp.start_client -- 0.7 has only the second
      client = start({ name = "playbookc", cmd = { "playbookc", "lsp" }, root_dir = vim.fn.getcwd() })
    end
    if client then
      vim.lsp.buf_attach_client(event.buf, client)
      vim.bo[event.buf].omnifunc = "v:lua.vim.lsp.omnifunc"
    end
  end,
})
