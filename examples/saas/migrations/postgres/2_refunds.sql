-- +goose Up
CREATE TABLE refunds (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, payment bigint NOT NULL REFERENCES payments);
ALTER TABLE payments ADD note text;
