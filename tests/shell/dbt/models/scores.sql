select price, gbm_predict('price', f.*) as estimate from {{ ref('features') }} f
