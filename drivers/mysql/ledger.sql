CREATE DATABASE IF NOT EXISTS grantd;

CREATE TABLE IF NOT EXISTS grantd.records (
    id       VARBINARY(64)  NOT NULL PRIMARY KEY,
    instance VARBINARY(255) NOT NULL,
    counter  BIGINT         NOT NULL,
    body     LONGBLOB       NOT NULL,
    KEY (instance)
) ENGINE = InnoDB;

-- Any login can take a user-level lock whose name it knows, so each instance's name is random.
CREATE TABLE IF NOT EXISTS grantd.locks (
    instance   VARBINARY(255)  NOT NULL PRIMARY KEY,
    name       CHAR(32)        CHARACTER SET ascii NOT NULL,
    holder     BLOB            NOT NULL,
    connection BIGINT UNSIGNED NOT NULL
) ENGINE = InnoDB
