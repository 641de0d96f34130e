-- A grid search is a join: options may differ between groups, and the groups train in parallel.

CREATE TABLE candidates AS
SELECT leaves, rate,
       gbm_train(price, d.*, {max_leaves: leaves, learning_rate: rate, n_trees: 300, early_stopping: 20}) AS model
FROM 'data/diamonds.parquet' d, (VALUES (4), (16), (64)) AS l(leaves), (VALUES (0.1), (0.3)) AS r(rate)
GROUP BY leaves, rate;

-- Every candidate holds out the same rows, so their losses can be compared.
CREATE VIEW results AS
SELECT leaves, rate, s.n_trees AS n_trees, round(sqrt(s.validation_loss), 1) AS rmse, model
FROM (SELECT *, gbm_summary(model) AS s FROM candidates);

CREATE TABLE best AS SELECT model FROM results ORDER BY rmse LIMIT 1;

SELECT leaves, rate, n_trees, rmse FROM results ORDER BY rmse;
