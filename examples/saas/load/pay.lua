function thread_init()
  db = sysbench.sql.driver():connect()
end

function event()
  local account = sysbench.rand.uniform(1, 3)
  db:query("BEGIN")
  db:query("UPDATE accounts SET balance = balance + 1 WHERE id = " .. account)
  db:query("INSERT INTO payments (account, amount) VALUES (" .. account .. ", 1)")
  db:query("SELECT paid FROM totals")
  db:query("COMMIT")
end
