-- A forecast for each group: daily departures at each airport, one week ahead.
-- November finds the number of rounds, the model is refitted with November included, and December is the future.

CREATE TABLE days AS
SELECT origin, date, departures,
       date_part('dow', date) AS weekday,
       lag(departures, 7) OVER by_date AS last_week,
       lag(departures, 14) OVER by_date AS week_before
FROM (SELECT origin, make_date(year, month, day) AS date, count(*) AS departures
      FROM 'data/flights.parquet' GROUP BY ALL)
WINDOW by_date AS (PARTITION BY origin ORDER BY date);

CREATE TABLE models AS
SELECT origin,
       gbm_train(departures, weekday, last_week, week_before,
                 {objective: 'absolute_error', validation: date >= '2013-11-01', refit: true}) AS model
FROM days WHERE date < '2013-12-01' GROUP BY origin;

-- Predict straight after the join, and let the model go.
CREATE VIEW december AS
SELECT origin, date, departures, last_week, gbm_predict(model, d.*) AS forecast
FROM days d JOIN models USING (origin) WHERE date >= '2013-12-01';

SELECT origin,
       round(gbm_metric('mae', departures, forecast), 1) AS model_mae,
       round(gbm_metric('mae', departures, last_week), 1) AS naive_mae
FROM december GROUP BY origin ORDER BY origin;
