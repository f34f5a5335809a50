"""A report: its `answer`, `figures`, `episodes` and `commands`, the `page` of them, and its `live` form."""
