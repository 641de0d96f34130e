-- A year of monthly home sales in each Texan city, and how well such forecasts did in the last three years.

SELECT unnest(unnest(gbm_forecast(sales, month, {horizon: 12, series: city}))) FROM 'data/housing.parquet';

WITH tried AS (
    SELECT unnest(gbm_backtest(sales, month, {horizon: 12, series: city})) AS b FROM 'data/housing.parquet'
)
SELECT b['method'] AS method, round(avg(b['value']), 3) AS wape
FROM tried WHERE b['metric'] = 'wape' GROUP BY 1 ORDER BY 2;
