-- Partial dependence: give every row each value of a grid in turn, and average the predictions.

CREATE TABLE m AS
SELECT gbm_train(price, carat, cut, color, clarity, {n_trees: 100, monotone: {carat: 1}}) AS model
FROM 'data/diamonds.parquet';

CREATE VIEW curves AS
SELECT grid.carat, gbm_predict((SELECT model FROM m), grid.carat, cut, color, clarity) AS estimate
FROM (SELECT cut, color, clarity FROM 'data/diamonds.parquet' WHERE price % 20 = 0) AS sample,
     (SELECT value / 4.0 AS carat FROM range(1, 9)) AS grid;

SELECT carat, round(avg(estimate)) AS price FROM curves GROUP BY carat ORDER BY carat;
