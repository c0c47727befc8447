-- A database as format 1 stores it. Every release must open it; never edit this file.
CREATE TABLE gormshard_catalog (name VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL PRIMARY KEY, format INT NOT NULL, state VARCHAR(32) CHARACTER SET ascii NOT NULL, layout TEXT CHARACTER SET utf8mb4 NOT NULL);
INSERT INTO gormshard_catalog VALUES
  ('users', 1, 'ready', '{"key":"id","text_key":false,"rule":"modulo","slots":1024,"shards":2,"generation":1,"on":["main"],"id":"id","plain_ids":false,"floor":0,"uniques":[{"index":"idx_users_email","table":"gormshard_unique_users_0badcafe","columns":["email"],"ready":true}]}'),
  ('orders', 1, 'ready', '{"key":"user_id","text_key":false,"rule":"modulo","slots":1024,"shards":2,"generation":2,"on":["main"],"id":"id","plain_ids":false,"floor":50}');
CREATE TABLE auto_id (idname VARBINARY(255) NOT NULL PRIMARY KEY, id BIGINT NOT NULL) COMMENT 'gormshard format 1';
INSERT INTO auto_id VALUES ('users', 2000), ('orders', 9);
CREATE TABLE users_0 (id BIGINT PRIMARY KEY, email VARCHAR(60), UNIQUE KEY idx_users_email (email));
CREATE TABLE users_1 LIKE users_0;
INSERT INTO users_0 VALUES (1026, 'even@x');
INSERT INTO users_1 VALUES (7, 'odd@x');
CREATE TABLE gormshard_unique_users_0badcafe (email VARCHAR(60) NOT NULL, gormshard_slot SMALLINT NOT NULL, PRIMARY KEY (email));
INSERT INTO gormshard_unique_users_0badcafe VALUES ('even@x', 2), ('odd@x', 7);
CREATE TABLE orders_g2_0 (id BIGINT PRIMARY KEY, user_id BIGINT);
CREATE TABLE orders_g2_1 LIKE orders_g2_0;
INSERT INTO orders_g2_1 VALUES (44, 7), (3079, 7);
