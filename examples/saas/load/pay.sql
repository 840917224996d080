\set account random(1, 3)
BEGIN;
UPDATE accounts SET balance = balance + 1 WHERE id = :account;
INSERT INTO payments (account, amount) VALUES (:account, 1);
SELECT paid FROM totals;
COMMIT;
