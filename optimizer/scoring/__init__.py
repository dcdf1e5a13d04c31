"""Pure functions from outcomes to confusion matrices, intervals and paired tests."""
