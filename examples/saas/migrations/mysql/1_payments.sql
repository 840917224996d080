-- +goose Up
CREATE TABLE accounts (id int PRIMARY KEY, plan enum('free', 'team') NOT NULL DEFAULT 'free', balance bigint NOT NULL DEFAULT 0);
CREATE TABLE payments (id serial PRIMARY KEY, account int NOT NULL, amount int NOT NULL, FOREIGN KEY (account) REFERENCES accounts (id));
CREATE VIEW totals AS SELECT sum(balance) AS held, (SELECT coalesce(sum(amount), 0) FROM payments) AS paid FROM accounts;
INSERT INTO accounts (id) VALUES (1), (2), (3);
