{{ config(materialized='incremental', unique_key='price') }}
select price, avg(estimate - price) as error from {{ ref('scores') }} group by price
