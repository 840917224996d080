-- +goose Up
CREATE TABLE refunds (id serial PRIMARY KEY, payment bigint unsigned NOT NULL);
ALTER TABLE payments ADD note text;
