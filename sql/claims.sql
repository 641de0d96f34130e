-- Claim frequency with exposure: a Poisson model of the number of claims per year insured.

-- Made-up policies, at 0.1 claims a year: twice that for drivers under 25, and 1.5 times in the city.
CREATE TABLE policies AS
SELECT id, age, region, years,
       -- A Poisson count, capped at three, drawn by inverting the distribution at the pseudo-random number u.
       CASE WHEN u < exp(-mean) THEN 0
            WHEN u < exp(-mean) * (1 + mean) THEN 1
            WHEN u < exp(-mean) * (1 + mean + mean * mean / 2) THEN 2 ELSE 3 END AS claims
FROM (SELECT *, 0.1 * years * (CASE WHEN age < 25 THEN 2 ELSE 1 END)
                            * (CASE WHEN region = 'city' THEN 1.5 ELSE 1 END) AS mean
      FROM (SELECT value AS id, 18 + value % 53 AS age, ['city', 'town', 'country'][value % 3 + 1] AS region,
                   (1 + value % 11) / 4.0 AS years, abs(sin(value) * 43758.5453) % 1 AS u
            FROM range(60000)));

CREATE TABLE m AS
SELECT gbm_train(claims, age, region, {objective: 'poisson', exposure: years}) AS model
FROM policies WHERE id % 5 <> 0;

-- With a policy's exposure, the model predicts its claims. With an exposure of 1, it predicts the yearly rate.
CREATE VIEW priced AS
SELECT *, gbm_predict((SELECT model FROM m), age, region, {exposure: years}) AS expected,
          gbm_predict((SELECT model FROM m), age, region, {exposure: 1}) AS rate
FROM policies WHERE id % 5 = 0;

SELECT age < 25 AS young, region = 'city' AS city,
       round(avg(rate), 3) AS rate, round(sum(expected)) AS expected, sum(claims) AS claims
FROM priced GROUP BY ALL ORDER BY young, city;
