"""An experiment that stays in DuckDB or Spark, and is read by aggregate queries."""
