-- One statement a line. A remark can say "may be refused", "may fail", "MySQL only" or "MariaDB only".

-- Names of columns
WITH t AS (SELECT * FROM users) SELECT (SELECT MAX(orders.total) FROM orders WHERE orders.user_id = t.id AND orders.total > 0) FROM t
SELECT (SELECT COUNT(*) FROM orders WHERE orders.user_id = users.id AND total > 1 AND total > 2 AND total > 3 AND total > 4 AND total > 5 AND total > 6 AND total > 7 AND total > 8 AND total > 9 AND total > 10 AND total > 11 AND total > 12 AND total > 13 AND total > 14 AND total > 15 AND total > 16) FROM users
SELECT (SELECT COUNT(*) FROM orders WHERE orders.user_id = users.id AND total > 1 AND total > 2) FROM users UNION ALL SELECT 1
SELECT * FROM (SELECT (SELECT COUNT(*) FROM orders WHERE orders.user_id = users.id), age + 1 FROM users) t
SELECT * FROM (SELECT 'text', 1.50, NULL, (age), - age, +id FROM users) t
SELECT ID, Users_.NAME, 'a' 'b', _utf8mb4'c', x'41', TRUE, 1e2, DATE '2024-01-01', (age), +age FROM users Users_
SELECT age  +  /* c */ 1, age AS 'quoted', age "double", age `a``b` FROM users ORDER BY id
SELECT SUM(code >= '😀'), MAX(CONCAT(age, '😀')) FROM users
SELECT CONCAT(age, '😀'), '😀' FROM users ORDER BY id
SELECT age AS id, id AS age FROM users ORDER BY id, age
SELECT age AS id, id AS age FROM users ORDER BY id + 0, age + 0
SELECT id AS _gs0, age AS _gs1 FROM users ORDER BY _gs1, _gs0 LIMIT 5
SELECT id, id, users.* FROM users ORDER BY id LIMIT 3
SELECT u.id, o.id FROM users u JOIN orders o ON o.user_id = u.id ORDER BY id -- may fail
SELECT id FROM users u JOIN orders o ON o.user_id = u.id -- may fail
SELECT nothing FROM users -- may fail
SELECT id FROM users ORDER BY 2 -- may fail
SELECT id FROM users WHERE COUNT(*) > 1 -- may fail
SELECT (SELECT id FROM orders) FROM users -- may fail
SELECT * FROM users u, orders u -- may fail

-- Groups
SELECT sku AS a, sku AS b, COUNT(*) FROM items GROUP BY a, b WITH ROLLUP
SELECT age, GROUPING(age), SUM(balance) FROM users GROUP BY age WITH ROLLUP HAVING GROUPING(age) = 1 OR age > 3 -- MySQL only
SELECT COALESCE(age, 99), age + 1, COUNT(*) FROM users GROUP BY age WITH ROLLUP
SELECT age % 3 AS age, COUNT(*) FROM users GROUP BY users.age % 3 HAVING age > 0 ORDER BY age
SELECT age % 3 AS a, COUNT(*) n FROM users GROUP BY a HAVING n > 1 AND a < 2 ORDER BY n + a, a -- MySQL only
SELECT SUM(age) AS age FROM users GROUP BY tier HAVING SUM(age) > 3 ORDER BY SUM(age), MAX(id)
SELECT age FROM users GROUP BY age HAVING MAX(score) > 1 ORDER BY MIN(id)
SELECT COUNT(*) FROM users GROUP BY age HAVING age > 2
SELECT id, age FROM users HAVING age > 3 ORDER BY id LIMIT 4
SELECT DISTINCT COUNT(*) FROM users GROUP BY age ORDER BY 1
SELECT COUNT(DISTINCT HEX(name)), MAX(LENGTH(name)), COUNT(DISTINCT name) FROM users
SELECT HEX(name), COUNT(DISTINCT age), MAX(score) FROM users GROUP BY HEX(name)
SELECT COUNT(DISTINCT age, active), COUNT(ALL age), SUM(ALL age), BIT_OR(age), BIT_AND(id), BIT_XOR(id) FROM users
SELECT COUNT(*), SUM(age), AVG(age), MIN(name), BIT_AND(age), GROUP_CONCAT(name) FROM users WHERE age > 100
SELECT COUNT(*), 1, 'a' FROM users WHERE id IN (NULL)
SELECT 1 FROM users HAVING COUNT(*) > 3
SELECT ROUND(STDDEV_POP(age), 6), ROUND(VAR_SAMP(score), 6) FROM users
SELECT SUM(age / 3), AVG(age / 7), SUM(age) / 3, AVG(age) * 3, AVG(balance) / 7, SUM(balance) / COUNT(*) FROM users
SELECT SUM(name), AVG(name), SUM(seen), AVG(seen), SUM(tier), AVG(tier + 0) FROM users
SELECT AVG(DATE(seen)), AVG(age > 3), AVG(CAST(age AS CHAR)), AVG(score), SUM(1), AVG(2), MAX(NULL) FROM users
SELECT SUM(weight), AVG(weight), MAX(weight), MAX(weight / 3) FROM profiles
SELECT GROUP_CONCAT(tier ORDER BY tier), GROUP_CONCAT(DISTINCT roles ORDER BY roles DESC SEPARATOR ';') FROM users
SELECT GROUP_CONCAT(tier ORDER BY 1) FROM users -- may be refused
SELECT JSON_LENGTH(JSON_ARRAYAGG(id)), JSON_LENGTH(JSON_OBJECTAGG(id, age)) FROM users
SELECT MAX(JSON_EXTRACT(JSON_OBJECT('a', age), '$.a')), MIN(name COLLATE utf8mb4_bin), MAX(BINARY name) FROM users
SELECT age, (SELECT COUNT(*) FROM items WHERE qty = users.age) FROM users GROUP BY age ORDER BY age
SELECT age, (SELECT MAX(users.id) FROM tags LIMIT 1) FROM users GROUP BY age ORDER BY age
SELECT age, COUNT(*) FROM users GROUP BY age HAVING COUNT(*) > (SELECT COUNT(*) / 20 FROM orders)
SELECT age, COUNT(*) FROM users GROUP BY age HAVING age IN (SELECT qty FROM items)
SELECT name, COUNT(*) FROM users GROUP BY age -- MySQL only, may fail
SELECT age, SUM(COUNT(*)) OVER (ORDER BY age), RANK() OVER (ORDER BY SUM(balance), age) FROM users GROUP BY age ORDER BY age
SELECT COUNT(*) FROM users LIMIT 1 OFFSET 1

-- Order
SELECT id, age FROM users FORCE INDEX (idx_users_age) ORDER BY age LIMIT 7 OFFSET 7
SELECT id, age FROM users FORCE INDEX (idx_users_age) ORDER BY age DESC LIMIT 7 OFFSET 7
SELECT HEX(name) FROM users ORDER BY name COLLATE utf8mb4_bin, id
SELECT id FROM users ORDER BY BINARY name DESC, id LIMIT 9
SELECT id, name COLLATE utf8mb4_bin AS n FROM users ORDER BY n, id LIMIT 9
SELECT id FROM users ORDER BY FIELD(id, 5, 3, 9) DESC, age IS NULL, - age, id LIMIT 9
SELECT id FROM users ORDER BY age / 3, id DESC LIMIT 9
SELECT id FROM users ORDER BY NULL, 'x', id LIMIT 3
SELECT id FROM users ORDER BY id LIMIT 5, 18446744073709551615
SELECT id FROM users ORDER BY id OFFSET 2 ROWS FETCH FIRST 3 ROWS ONLY -- MariaDB only, may be refused
SELECT id FROM users ORDER BY id FETCH FIRST 3 ROWS ONLY -- MariaDB only
(SELECT id, age FROM users ORDER BY id LIMIT 9) ORDER BY age, id LIMIT 4
(SELECT id FROM users) ORDER BY id DESC LIMIT 4
((SELECT id FROM users ORDER BY id LIMIT 3))
SELECT id FROM users ORDER BY (SELECT COUNT(*) FROM orders WHERE user_id = users.id), id LIMIT 5
SELECT DISTINCT age FROM users ORDER BY - age LIMIT 4
SELECT SQL_CALC_FOUND_ROWS SQL_NO_CACHE id FROM users ORDER BY id LIMIT 2
SELECT STRAIGHT_JOIN DISTINCTROW u.age FROM users u, orders o WHERE o.user_id = u.id
SELECT HIGH_PRIORITY SQL_BIG_RESULT age FROM users GROUP BY age
SELECT /*+ MAX_EXECUTION_TIME(60000) NO_INDEX(users) */ id FROM users ORDER BY id LIMIT 2

-- ENUM and SET
SELECT id, tier + 0, roles & 2, CAST(tier AS UNSIGNED) FROM users WHERE tier = 2 OR roles & 1 OR tier > 'low'
SELECT id FROM users ORDER BY (tier), roles DESC, id LIMIT 20
SELECT id FROM users ORDER BY IF(active, tier, tier), COALESCE(roles), id
SELECT tier, MIN(roles) FROM users GROUP BY tier ORDER BY MIN(roles), tier -- may be refused
SELECT age, MAX(tier) AS m FROM users GROUP BY age ORDER BY m, age -- may be refused
SELECT age, MAX(tier) FROM users GROUP BY age ORDER BY CONCAT(MAX(tier)), MAX(tier + 0), age
SELECT * FROM (SELECT age, MAX(tier) AS m FROM users GROUP BY age) t ORDER BY m, age -- may be refused
SELECT MAX(tier) + 0 FROM users GROUP BY age -- may be refused
SELECT id, (SELECT status FROM orders WHERE user_id = u.age ORDER BY id LIMIT 1) AS s FROM users u ORDER BY s, id -- may be refused
SELECT id, (SELECT status FROM orders WHERE user_id = u.age ORDER BY id LIMIT 1) + 0 FROM users u -- may be refused
SELECT id, (SELECT status FROM orders ORDER BY id LIMIT 1) + 0 FROM users u -- may be refused
SELECT id FROM users WHERE age IN (SELECT status FROM orders) -- may be refused
SELECT id FROM users WHERE tier IN (SELECT tier FROM users WHERE age > 6) -- may be refused
SELECT tier FROM users UNION SELECT tier FROM users ORDER BY tier
SELECT id, FIRST_VALUE(tier) OVER (ORDER BY id), MAX(tier) OVER (PARTITION BY age) FROM users ORDER BY id -- may be refused
SELECT id, RANK() OVER w, COUNT(*) OVER (w RANGE UNBOUNDED PRECEDING) FROM users WINDOW w AS (PARTITION BY active ORDER BY tier) ORDER BY id
SELECT id, tier FROM (SELECT * FROM (SELECT id, tier FROM users) a) b ORDER BY 2, 1
SELECT CASE tier WHEN 'low' THEN 1 ELSE 0 END, SUM(CASE WHEN tier = 'mid' THEN 1 END), COUNT(DISTINCT tier) FROM users GROUP BY 1
SELECT CASE o.status WHEN 'new' THEN 1 ELSE 0 END, IF(u.active, o.status, 'x') FROM users u JOIN orders o ON o.user_id = u.age
SELECT CASE WHEN u.active THEN o.status ELSE u.tier END + 0 FROM users u JOIN orders o ON o.user_id = u.age -- may be refused
SELECT COALESCE(o.status, u.tier) + 0 FROM users u JOIN orders o ON o.user_id = u.age -- may be refused
SELECT tier, COUNT(*) FROM users GROUP BY tier HAVING tier = 1 -- may be refused

-- Keys
SELECT id FROM users WHERE id = '7abc' OR id = ' 8' OR id = 9.0 OR id = 1e1 OR id = 0x0B OR id = TRUE OR id = b'10'
SELECT id FROM users WHERE id IN ('3', 4.0, '5.0', 6.5, -7, + 8, - - 9, '1' '0', 011)
SELECT id FROM users WHERE id = 1 + 1 OR id = 3 IS TRUE OR id = 4 = 1
SELECT id FROM users WHERE id = 3 = 0
SELECT id FROM users WHERE id IN (3, 4) IS FALSE
SELECT id FROM users WHERE id IN (3, 4) = 0
SELECT id FROM users WHERE NOT id = 3 AND ! (id = 4) AND id = 5 XOR id = 6
SELECT id FROM users WHERE id = 5 XOR id IN (5, 6, 7) AND age > 0
SELECT id FROM users WHERE id BETWEEN 3 AND 5 AND 1 OR id BETWEEN '9' AND '11' OR id BETWEEN 20 AND 21.5
SELECT id FROM users WHERE id BETWEEN 1 AND 2 + 20
SELECT id FROM users WHERE id = 3 || id = 4 && age > 0
SELECT id FROM users WHERE 3 IN (id, age) OR id IN (age, 4)
SELECT id FROM users WHERE ROW(id, active) IN (ROW(3, 1), ROW(4, 0), ROW(5, 1)) OR (id, 1) = (6, 1) OR (id, age) <=> (7, NULL)
SELECT id FROM users WHERE (id, age) IN (SELECT user_id, visits FROM profiles)
SELECT id FROM users WHERE id IN ((SELECT MAX(user_id) FROM orders), 3) OR id IN ((SELECT user_id FROM profiles))
SELECT id FROM users WHERE id = 18446744073709551615 OR id = -9223372036854775808 OR id = 99999999999999999999999999999999999
SELECT id IN (1, 2, 3), id NOT IN (4, NULL) FROM users WHERE (id IN (1, 2, NULL, 4)) IS NULL
SELECT id FROM users WHERE age > 0 AND NOT EXISTS (SELECT 1 FROM orders WHERE user_id = users.id) AND NOT NOT EXISTS (SELECT 1 FROM tags)
SELECT age, COUNT(*) FROM users WHERE age > 0 AND NOT EXISTS (SELECT 1 FROM orders WHERE user_id = users.id) GROUP BY 1 ORDER BY 1
SELECT id, NOT EXISTS (SELECT 1 FROM orders WHERE user_id = users.id), id IN (SELECT user_id FROM orders), manager_id IN (SELECT id FROM users) FROM users
SELECT id FROM users WHERE CASE WHEN age > 1 AND active THEN id = 3 ELSE id > 9 END AND age BETWEEN 0 AND 6 AND INTERVAL 1 DAY + seen > '2024-03-01'
SELECT id FROM users WHERE name SOUNDS LIKE 'an' OR name RLIKE '^b' OR code LIKE 'a|%' ESCAPE '|' -- may be refused
SELECT TRIM(LEADING 'a' FROM name), SUBSTRING(name FROM 2 FOR 1), POSITION('n' IN name), CONVERT(name USING latin1), CAST(age AS DECIMAL(5,1)) FROM users

SELECT * FROM sessions WHERE token IN ('a', 'b ', _binary'A', 'ä') OR token = 'B' COLLATE utf8mb4_general_ci
SELECT * FROM sessions WHERE token = 0 OR token = 7
SELECT * FROM sessions WHERE token IN ('b', 0)
SELECT * FROM sessions WHERE token IN ('b', 'Ä' COLLATE utf8mb4_general_ci)
SELECT * FROM sessions WHERE (token, 1) IN (('b', 1), (0, 1))
SELECT a.id, b.id FROM sessions a JOIN sessions b ON b.token = a.token
SELECT a.id, u.id FROM sessions a JOIN users u ON u.id = a.token

-- Joins
SELECT * FROM orders JOIN profiles USING (user_id)
SELECT * FROM orders LEFT JOIN profiles USING (user_id) WHERE user_id IN (3, 4, 5, 6)
SELECT * FROM orders RIGHT JOIN profiles USING (user_id) WHERE user_id IN (3, 4, 5, 6, 7, 8)
SELECT user_id, COUNT(*) FROM user_tags NATURAL JOIN profiles GROUP BY user_id
SELECT * FROM user_tags NATURAL LEFT JOIN order_tags
SELECT COUNT(*) FROM users, orders, tags
SELECT u.id, o.id, i.id FROM users u LEFT JOIN (orders o JOIN items i ON i.order_id = o.id AND i.qty > 1) ON o.user_id = u.id
SELECT u.id, o.id, i.id FROM users u LEFT JOIN (orders o LEFT JOIN items i ON i.order_id = o.id) ON o.user_id = u.id AND i.id IS NULL
SELECT u.id, o.id, i.id FROM users u LEFT JOIN orders o JOIN items i ON i.order_id = o.id ON o.user_id = u.id -- may be refused
SELECT u.id, o.id, p.id FROM users u LEFT JOIN (orders o, profiles p) ON o.user_id = u.id AND p.user_id = u.age
SELECT u.id, o.id, t.id FROM tags t, users u RIGHT JOIN orders o ON o.user_id = u.id AND u.age > 3 WHERE t.id = 1
SELECT u.id, o.id, t.id FROM tags t JOIN users u RIGHT JOIN orders o ON o.user_id = u.id AND u.age > 3 AND t.id = 1 -- may be refused
SELECT u.id, o.id FROM users u LEFT JOIN orders o ON o.user_id = u.id WHERE o.id IS NULL OR o.user_id IN (3, 4)
SELECT u.id, o.id FROM users u LEFT JOIN orders o ON o.user_id = u.age WHERE o.user_id <=> NULL
SELECT u.id, o.id FROM users u LEFT JOIN orders o ON o.user_id = u.age WHERE o.user_id NOT IN (1, 2) AND o.total NOT BETWEEN 1 AND 2
SELECT u.id, o.id FROM users u LEFT JOIN orders o ON o.user_id = u.id AND u.id = 3
SELECT u.id, o.id FROM users u LEFT JOIN orders o ON o.user_id = u.id AND o.user_id = 3 ORDER BY u.id, o.id LIMIT 9
SELECT u.id, n.id FROM users u JOIN notes n ON n.body = u.name WHERE u.age = 3
SELECT u.id, n.id FROM notes n LEFT JOIN users u ON u.name = n.owner_type WHERE u.age > 0
SELECT a.id, b.id FROM users a RIGHT JOIN notes n ON n.id = a.age JOIN users b ON b.code = n.body WHERE n.id > 0
SELECT a.id, b.id FROM users a JOIN users b ON b.code = a.name WHERE a.id > 0 GROUP BY 1, 2 WITH ROLLUP
SELECT u.id, m.id, t.id, o.id FROM users u LEFT JOIN users m ON m.id = u.manager_id LEFT JOIN users t ON t.id = m.manager_id LEFT JOIN orders o ON o.user_id = t.age WHERE u.age > 3
SELECT EXISTS (SELECT 1 FROM users WHERE age > 7), EXISTS (SELECT age FROM users GROUP BY age HAVING COUNT(*) > 3), EXISTS (SELECT DISTINCT age FROM users ORDER BY age)
SELECT u.id, n.id FROM users u JOIN notes n ON n.body = u.id WHERE n.id > 2
SELECT u.id FROM users u JOIN orders o ON LEFT(o.status, 1) = 'n' AND o.user_id = u.id STRAIGHT_JOIN tags t ON t.id = u.age
SELECT u.id FROM users u FORCE INDEX FOR ORDER BY (PRIMARY) IGNORE KEY FOR JOIN (idx_users_age) WHERE age = 3 ORDER BY id
SELECT u.id FROM users u USE INDEX () JOIN orders o ON o.user_id = u.id FOR SHARE OF u -- MySQL only
SELECT id FROM users WHERE EXISTS (SELECT 1 FROM (SELECT user_id FROM orders WHERE user_id = users.id) o) -- MySQL only
SELECT id FROM users WHERE EXISTS (SELECT 1 FROM orders users WHERE users.user_id = 3)
SELECT id FROM users u WHERE EXISTS (SELECT user_id FROM orders GROUP BY user_id HAVING user_id = u.id AND COUNT(*) > 1)
SELECT id, (SELECT COUNT(*) FROM orders o LEFT JOIN items i ON i.order_id = o.id AND o.user_id = u.id) FROM users u
SELECT id FROM users u WHERE id IN (SELECT user_id FROM orders UNION SELECT owner_id FROM notes WHERE owner_id = u.age)
SELECT id FROM users WHERE id IN (SELECT MAX(user_id) FROM orders GROUP BY status)
SELECT id FROM users WHERE id IN (SELECT user_id FROM orders GROUP BY user_id HAVING SUM(total) > (SELECT AVG(total) FROM orders))

-- CTEs and unions
WITH users AS (SELECT id + 1 AS id FROM users) SELECT * FROM users WHERE id = 3
WITH a (x, y) AS (SELECT id, tier FROM users), b AS (SELECT * FROM a WHERE x > 3) SELECT * FROM b JOIN a ON a.x = b.x + 1 ORDER BY a.y, a.x
WITH a AS (SELECT * FROM orders WHERE user_id IN (1, 2, 3, 4)) SELECT id, (SELECT COUNT(*) FROM a WHERE a.user_id = users.id) FROM users
SELECT * FROM (WITH a AS (SELECT id FROM users) SELECT * FROM a) t
SELECT * FROM (SELECT id, age FROM users) t (a, b) ORDER BY a -- MySQL only, may be refused
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT i, COUNT(u.id) FROM n LEFT JOIN users u ON u.age = i GROUP BY i
WITH RECURSIVE n AS (SELECT id, CAST(name AS CHAR(200)) AS path, 0 AS depth FROM users WHERE manager_id IS NULL UNION ALL SELECT u.id, CONCAT(path, '/', u.name), depth + 1 FROM n JOIN users u ON u.manager_id = n.id) SELECT * FROM n
SELECT id FROM users WHERE age = 1 UNION SELECT id FROM tags UNION ALL SELECT MAX(id) FROM notes ORDER BY id + 1 DESC LIMIT 7
SELECT id FROM tags UNION (SELECT id FROM users UNION SELECT id FROM notes) ORDER BY 1
SELECT name FROM users UNION SELECT 'x' COLLATE utf8mb4_bin
SELECT (SELECT COUNT(*) FROM users), EXISTS (SELECT 1 FROM orders WHERE total > 5)
SELECT id FROM users WHERE (SELECT UPPER(name) FROM users ORDER BY id LIMIT 1) = code
SELECT id, @n := 1 FROM users ORDER BY id LIMIT 3

-- Writes
UPDATE orders SET total = 1 WHERE id > (SELECT MAX(order_id) - 9 FROM items)  ORDER BY id LIMIT 3
UPDATE users SET age = 1 WHERE id IN (SELECT * FROM (SELECT manager_id FROM users WHERE age > 3) t)
UPDATE users SET age = 1 WHERE age < (SELECT AVG(age) FROM users) -- may fail
UPDATE users SET age = 1 WHERE id = 4 AND EXISTS (SELECT 1 FROM users t WHERE t.id = 5) -- may fail
DELETE FROM users WHERE id IN (SELECT manager_id FROM users) -- may fail
UPDATE users w LEFT JOIN users j ON j.id = w.manager_id SET w.age = w.age + 1, w.code = 'x' WHERE j.active OR j.id IS NULL
UPDATE users u LEFT JOIN users w ON w.id = u.manager_id SET w.age = w.age + 1
DELETE w FROM users u LEFT JOIN users w ON w.id = u.manager_id WHERE u.age > 3
DELETE FROM accounts WHERE (SELECT COUNT(*) FROM accounts t WHERE t.id = accounts.id) > 1 -- may fail
UPDATE users w JOIN users j ON j.id = w.manager_id SET w.age = j.score -- may be refused
UPDATE users u JOIN (SELECT user_id, COUNT(*) n FROM orders GROUP BY user_id) o ON o.user_id = u.id SET u.age = o.n
UPDATE users u, profiles p SET u.age = 1, p.visits = 2 WHERE p.user_id = u.id
UPDATE users u LEFT JOIN profiles p ON p.user_id = u.id SET p.visits = 2, u.age = 1 -- may be refused
UPDATE users u LEFT JOIN profiles p ON p.user_id = u.age SET p.visits = p.visits + 1
UPDATE users SET age = age + 1, score = age, tier = DEFAULT, id = id ORDER BY tier, id LIMIT 4
UPDATE users SET age = 77, score = age WHERE id IN (SELECT id FROM users t WHERE t.age > 3) -- MariaDB only, may be refused
UPDATE users SET age = 77, score = age WHERE manager_id IN (SELECT id FROM users t) -- MariaDB only, may be refused
UPDATE users SET age = 77, score = age WHERE id IN (SELECT user_id FROM orders WHERE id < 4) -- may be refused
UPDATE users w JOIN users j ON j.id = w.manager_id SET w.age = 77, w.score = w.age -- may be refused
UPDATE users SET score = age, age = age + 1 WHERE age > 3 AND id IN (SELECT user_id FROM orders)
UPDATE users SET code = 'x', age = (SELECT COUNT(*) FROM orders WHERE user_id = users.id) ORDER BY code, id LIMIT 4
UPDATE IGNORE users AS u SET u.name = NULL WHERE u.age > 3
UPDATE users SET name = NULL WHERE age > 3 -- may fail
UPDATE countries SET region = (SELECT COUNT(*) FROM users WHERE country_id = countries.id)
UPDATE countries c JOIN users u ON u.country_id = c.id SET c.region = 9 WHERE u.tier = 'mid'
WITH old AS (SELECT user_id FROM orders WHERE status = 'done') UPDATE users SET age = 0 WHERE id IN (SELECT * FROM old) -- MySQL only
WITH old AS (SELECT id FROM users ORDER BY age, id LIMIT 5) DELETE FROM users WHERE id IN (SELECT * FROM old) -- MySQL only
DELETE u, o FROM users u JOIN orders o ON o.user_id = u.id WHERE u.age > 3
DELETE u, o FROM users u LEFT JOIN orders o ON o.user_id = u.id WHERE u.age > 3
DELETE FROM users USING users JOIN notes ON notes.owner_id = users.id
DELETE users.* FROM users LEFT JOIN orders ON orders.user_id = users.id WHERE orders.id IS NULL
DELETE a FROM users a JOIN users b ON a.name = b.name AND a.id > b.id
DELETE FROM users AS u WHERE u.age > 3 ORDER BY u.id LIMIT 2 -- MySQL only
DELETE LOW_PRIORITY QUICK IGNORE FROM users WHERE users.age IN (SELECT qty FROM items WHERE items.qty < users.id)
DELETE FROM users WHERE age > 3 RETURNING users.id, users.age + 1 AS older, age + 2, tier -- MariaDB only
DELETE FROM users WHERE age > 3 RETURNING users.age + 1 -- MariaDB only, may be refused
INSERT INTO users SET name = 'x', age = 2, score = age + 1
INSERT users (name) VALUE ('x'), (DEFAULT) -- may fail
INSERT INTO users (id, name) VALUES (NULL, 'x'), (0, 'y'), (DEFAULT, 'z'), (-5, 'n'), ('40', 's')
INSERT INTO users (id, name) VALUES (41, 'x'), (41, 'y') ON DUPLICATE KEY UPDATE name = CONCAT(name, VALUES(name))
INSERT INTO users (id, name) VALUES (3, 'x'), (44, 'y') AS new ON DUPLICATE KEY UPDATE name = new.name -- MySQL only
INSERT INTO users (id, name) VALUES (45, 'x'), (46, 'y'), (47, 'z') RETURNING id, name -- MariaDB only
INSERT INTO users (name, age) VALUES ('x', (SELECT COUNT(*) FROM orders))
INSERT INTO notes VALUES (50, 1, 'users', 'x'), (51, 2, 'users', 'y')
INSERT INTO user_tags SELECT u.id, t.id FROM users u, tags t ON DUPLICATE KEY UPDATE tag_id = VALUES(tag_id)
INSERT INTO notes (owner_id, owner_type, body) SELECT user_id, status, SUM(total) FROM orders GROUP BY 1, 2
INSERT INTO notes (owner_id, owner_type, body) SELECT id, score, seen FROM users
INSERT INTO notes (owner_id, owner_type, body) SELECT tier, 'x', seen FROM users -- may be refused
INSERT INTO notes (owner_id, owner_type, body) SELECT id, DATE(updated_at), updated_at FROM orders
INSERT INTO notes (owner_type, body) SELECT 'x', weight / 3 FROM profiles UNION ALL SELECT 'y', 1.10
INSERT INTO notes (owner_type, body) (SELECT 'x', name FROM users ORDER BY id LIMIT 2)
INSERT INTO notes (owner_type, body) WITH a AS (SELECT name FROM users) SELECT 'x', name FROM a
INSERT INTO notes (owner_type, body) SELECT 'x' FROM users WHERE age > 100 -- may fail
INSERT INTO notes (nothing) SELECT 'x' FROM users WHERE age > 100 -- may fail
INSERT INTO notes (owner_type, body) SELECT 'x', name FROM users GROUP BY age -- MySQL only, may fail
INSERT INTO countries (id, name, region) SELECT id + 100, name, age FROM users
INSERT INTO countries (id, region) SELECT id + 100, tier FROM users -- may be refused
INSERT INTO countries (id, name) SELECT id, name FROM users u ON DUPLICATE KEY UPDATE region = u.age
REPLACE INTO order_tags SELECT id, 1 FROM orders WHERE status = 'new'
