"""Compares this library with LightGBM, XGBoost, hessboost and CatBoost. Run it with `make bench`."""
