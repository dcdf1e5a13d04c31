"""A `lint` or `check` result in the formats that CI systems read."""
