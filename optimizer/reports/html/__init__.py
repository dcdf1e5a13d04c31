"""One module a kind of stored result, each with `render(result)`, which gives a self-contained page."""
