-- Out-of-fold predictions, for stacking or error analysis: each row is scored by a model that never saw it.

CREATE TABLE diamonds AS
SELECT *, row_number() OVER (ORDER BY carat, price, depth, x, y, z, cut, color, clarity) % 5 AS fold
FROM 'data/diamonds.parquet';

-- The model of each fold learns from the other folds.
CREATE TABLE models AS
SELECT f.value AS fold, gbm_train(price, carat, cut, color, clarity, {n_trees: 100}) AS model
FROM diamonds d JOIN range(5) f ON d.fold <> f.value GROUP BY f.value;

CREATE TABLE predictions AS
SELECT d.*, gbm_predict(model, d.*) AS estimate FROM diamonds d JOIN models m ON d.fold = m.fold;

SELECT cut, count(*) AS diamonds, round(gbm_metric('r2', price, estimate), 3) AS r2
FROM predictions GROUP BY cut ORDER BY cut;
