-- Inserts, an index, a join and a grouping.
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, amount INTEGER);
WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 22000)
INSERT INTO orders SELECT id, printf('customer %d', id * 7919 % 5003), id * 31 % 997 FROM ids;
CREATE INDEX by_customer ON orders (customer);
SELECT customer, sum(amount) AS total FROM orders GROUP BY 1 ORDER BY total DESC, 1 LIMIT 5;
SELECT count(*) FROM orders a JOIN orders b USING (customer) WHERE a.amount < b.amount;
