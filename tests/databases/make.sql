-- Makes a database with every kind of entry. When the folder's format gets a new version N, store one beside the others:
--   cd tests/databases && mkdir vN && cd vN
--   gbm --database shop.db -f ../make.sql && gbm --database shop.db --format json -f ../check.sql > results.json
CREATE SCHEMA sales;
CREATE TABLE sales.orders AS SELECT value AS id, value % 7 AS day, value % 7 * 10.5 + value % 3 AS amount FROM range(200);
INSERT INTO sales.orders VALUES (200, NULL, 1);
CREATE TABLE notes (id INT NOT NULL, note TEXT DEFAULT 'none');
CREATE TABLE every_type AS SELECT
    true AS a, 1.25::DECIMAL(30, 2) AS b, 'é' AS c, DATE '2024-02-29' AS d, TIMESTAMPTZ '2024-01-01 00:00:00Z' AS e,
    [1, NULL] AS f, {x: 1, y: ['z']} AS g, arrow_cast('h', 'Dictionary(Int32, Utf8)') AS h;
CREATE EXTERNAL TABLE outside (id INT) STORED AS CSV LOCATION '/no/such/folder/';
CREATE MODEL amount AS SELECT gbm_train(amount, day, {n_trees: 3}) FROM sales.orders;
CREATE OR REPLACE MODEL amount AS SELECT gbm_train(amount, day, {third: id % 3}, {n_trees: 3}) FROM sales.orders;
ALTER MODEL amount SET VERSION 1;
CREATE VIEW sales.scores AS SELECT id, day, gbm_predict('amount', o.*) AS estimate FROM sales.orders o;
