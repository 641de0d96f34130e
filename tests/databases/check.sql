-- Reads every entry that make.sql makes.
SELECT sum(id) AS ids, count(day) AS days, sum(amount) AS total FROM sales.orders;
SELECT * FROM every_type;
SELECT count(*) AS n FROM outside;
SELECT name, version, is_current, created, rows, validation_loss, bytes, sql FROM gbm_models();
SELECT estimate, gbm_predict('amount@2', id, day) AS second FROM sales.scores WHERE id < 5 ORDER BY id;
BEGIN;
INSERT INTO notes (id) VALUES (1);
SELECT * FROM notes;
ROLLBACK;
