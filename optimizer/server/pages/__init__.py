"""The routes behind the app's pages, which are in `static/`."""
