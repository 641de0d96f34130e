//! Reads CSV, JSON and Excel files as Arrow batches, with types that fit every row.
