"""A small job for an installed datafusion-gbm."""

from pathlib import Path

from datafusion import SessionContext

import datafusion_gbm

assert "site-packages" in datafusion_gbm.__file__
assert Path(datafusion_gbm.__file__).with_name("py.typed").exists()

context = SessionContext()
datafusion_gbm.register(context)
query = "SELECT gbm_summary(gbm_train(y, {x: x})) AS summary FROM (VALUES (1, 2), (2, 4)) t(x, y)"
[row] = context.sql(query).to_pylist()
assert row["summary"]["features"] == ["x"]
print(row["summary"])
