{{ config(
    materialized='table',
    post_hook="create or replace model price as select gbm_train(price, f.*, {n_trees: 30}) from {{ this }} f"
) }}
select carat, grade, x * y * z as volume, price from {{ ref('stones') }} join {{ ref('grades') }} using (cut)
