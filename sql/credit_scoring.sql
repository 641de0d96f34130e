-- Credit scoring: a monotone model, a threshold chosen by cost, a confusion matrix, segments and reason codes.

-- Made-up loans. Debt and late payments raise the risk, and income lowers it.
CREATE TABLE loans AS
SELECT *, abs(sin(id) * 43758.5453) % 1
          < 1 / (1 + exp(1.5 + income / 30000.0 - 3 * debt_ratio - 0.5 * late_payments)) AS defaulted
FROM (SELECT value AS id, 20000 + value * 7919 % 100003 AS income, value * 31 % 101 / 100.0 AS debt_ratio,
             value % 7 / 2 AS late_payments, ['car', 'home', 'other'][value % 3 + 1] AS purpose
      FROM range(30000));

-- Three fifths of the loans train the model, one fifth chooses the threshold, and one fifth tests it.
CREATE TABLE m AS
SELECT gbm_train(defaulted, income, debt_ratio, late_payments, purpose,
                 {monotone: {income: -1, debt_ratio: 1, late_payments: 1}}) AS model
FROM loans WHERE id % 5 >= 2;

CREATE TABLE scored AS
SELECT *, gbm_predict((SELECT model FROM m), l.*) AS risk FROM loans l WHERE id % 5 < 2;

-- A default costs four times what a good loan earns.
CREATE TABLE policy AS
SELECT t.threshold AS threshold, t.cost AS cost
FROM (SELECT unnest(gbm_thresholds(defaulted, risk, {false_negative_cost: 4})) AS t FROM scored WHERE id % 5 = 1)
ORDER BY cost, threshold LIMIT 1;

SELECT * FROM policy;

CREATE VIEW decisions AS
SELECT s.*, threshold, risk >= threshold AS declined FROM scored s, policy WHERE id % 5 = 0;

-- The confusion matrix.
SELECT declined, count(*) FILTER (WHERE defaulted) AS defaulted, count(*) FILTER (WHERE NOT defaulted) AS repaid
FROM decisions GROUP BY declined ORDER BY declined;

-- Quality in each segment.
SELECT purpose, round(gbm_metric('auc', defaulted, risk), 3) AS auc,
       round(gbm_metric('recall', defaulted, risk, {threshold: threshold}), 3) AS recall
FROM decisions GROUP BY purpose ORDER BY purpose;

-- Reason codes: what raised the risk most, for three declined loans.
SELECT id, r.feature AS feature, r.value AS value, round(r.contribution, 2) AS contribution
FROM (SELECT id, unnest(gbm_reasons((SELECT model FROM m), d.*, {top: 2, direction: 'up'})) AS r
      FROM (SELECT * FROM decisions WHERE declined ORDER BY id LIMIT 3) d)
ORDER BY id, contribution DESC;
