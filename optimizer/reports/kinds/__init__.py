"""One module for each `kind` of result, whose `report(result)` words it as blocks. `common` has what they share."""
