-- +goose Up
CREATE TYPE plan AS ENUM ('free', 'team');
CREATE TABLE accounts (id int PRIMARY KEY, plan plan NOT NULL DEFAULT 'free', balance bigint NOT NULL DEFAULT 0);
CREATE TABLE payments (id bigserial PRIMARY KEY, account int NOT NULL REFERENCES accounts, amount int NOT NULL);
CREATE FUNCTION paid() RETURNS bigint STABLE RETURN (SELECT coalesce(sum(amount), 0) FROM payments);
CREATE VIEW totals AS SELECT sum(balance) AS held, paid() FROM accounts;
INSERT INTO accounts (id) VALUES (1), (2), (3);
