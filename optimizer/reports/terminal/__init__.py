"""One module a kind of result, each with `render(result, console)`."""
