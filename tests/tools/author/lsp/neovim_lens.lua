-- Backtests a playbook, edits it, backtests it again, asks for its cases and runs its tests, and
-- prints what Neovim showed each time.
local seen, rule = {}, vim.fn.search("rule_id")

local function drawn()
  local marks = vim.api.nvim_create_namespace("playbookc")
  local line = { rule - 1, 0 }
  local mark = vim.api.nvim_buf_get_extmarks(0, marks, line, line, { details = true })[1]
  return mark and mark[4].virt_lines[1][2][1] or ""
end

local function wait_for(pattern)
  assert(vim.wait(60000, function() return drawn():find(pattern) ~= nil end, 10), drawn())
  table.insert(seen, drawn())
end

local ok, problem = pcall(function()
  wait_for("^Backtest ")
  vim.cmd("PlaybookcBacktest")
  wait_for("^%d")
  vim.fn.setline(rule + 1, (vim.fn.getline(rule + 1):gsub("10", "11")))
  wait_for("^Stale")
  vim.cmd("PlaybookcBacktest")
  wait_for("^%d")
  vim.fn.cursor(rule + 1, 1)
  vim.cmd("PlaybookcCases")
  assert(vim.wait(60000, function() return vim.bo.buftype == "nofile" end, 10))
  table.insert(seen, vim.fn.getline(2))
  vim.cmd("close")
  vim.cmd("PlaybookcTest")
  local function failure()
    return vim.tbl_filter(function(it) return it.code == "test-failed" end, vim.diagnostic.get())[1]
  end
  assert(vim.wait(60000, function() return failure() ~= nil end, 10))
  table.insert(seen, vim.split(failure().message, "\n")[1])
  vim.fn.writefile({}, "playbookc.toml")
  vim.cmd("silent write")
  wait_for("^$")
  io.stdout:write(vim.fn.json_encode(seen))
end)
io.stderr:write(problem or "")
vim.cmd(ok and "qa!" or "cquit")
