-- Partial dependence: the mean predicted price when every diamond is given each of eight carat values in turn.

CREATE TABLE m AS
SELECT gbm_train(price, carat, cut, color, clarity, {n_trees: 100, monotone: {carat: 1}}) AS model
FROM 'data/diamonds.parquet';

SELECT point.number AS carat, round(point.prediction) AS price FROM (
  SELECT unnest(gbm_dependence(model, d.*, {feature: 'carat', points: 8})) AS point
  FROM 'data/diamonds.parquet' d LEFT JOIN m ON true)
ORDER BY carat;
