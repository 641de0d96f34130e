"""A small job for an installed polars-gbm, with none of its extras."""

from pathlib import Path

import polars as pl

import polars_gbm as gbm

assert "site-packages" in gbm.__file__
assert Path(gbm.__file__).with_name("py.typed").exists()

rows = pl.DataFrame({"x": range(100)}).with_columns(y=pl.col("x") >= 50)
model = gbm.fit(rows, "y")
assert gbm.Model(rows.select(gbm.train("y", "x")).item()) == model
assert rows.select(gbm.predict(model) > 0.5).to_series().equals(rows["y"])
print(model, "with Polars", pl.__version__)
