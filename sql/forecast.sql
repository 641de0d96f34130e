-- Forecast a year of monthly home sales for each Texan city, then backtest such forecasts on the last three years.

SELECT unnest(unnest(gbm_forecast(sales, month, {horizon: 12, series: city}))) FROM 'data/housing.parquet';

WITH backtests AS (
    SELECT unnest(gbm_backtest(sales, month, {horizon: 12, series: city})) AS b FROM 'data/housing.parquet'
)
SELECT b['method'] AS method, round(avg(b['value']), 3) AS wape
FROM backtests WHERE b['metric'] = 'wape' GROUP BY 1 ORDER BY 2;
