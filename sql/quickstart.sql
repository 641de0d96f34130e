-- Predict which New York flights arrive late, and score the model on days that it has not seen.
-- Run from the repository's root: gbm -f sql/quickstart.sql

CREATE VIEW flights AS
SELECT arr_delay > 15 AS late,
       month, day, sched_dep_time, sched_arr_time, carrier, flight, origin, dest, distance, hour
FROM 'data/flights.parquet';

-- Training is an aggregate. The wildcard leaves out the target.
CREATE TABLE m AS
SELECT gbm_train(late, f.*, {n_trees: 100}) AS model FROM flights f WHERE day % 4 <> 0;

SELECT model FROM m;

-- Metrics on the held-out days. The inner unnest turns the list into rows, and the outer one structs into columns.
SELECT unnest(unnest(gbm_evaluate((SELECT model FROM m), late, f.*))) FROM flights f WHERE day % 4 = 0;

-- Prediction is a scalar function.
SELECT carrier, flight, origin, dest, hour, late,
       round(gbm_predict((SELECT model FROM m), f.*), 3) AS risk
FROM flights f WHERE month = 7 AND day = 8
ORDER BY risk DESC, carrier, flight LIMIT 5;

-- The most important features.
SELECT unnest(unnest(gbm_importance(model))) FROM m LIMIT 5;
