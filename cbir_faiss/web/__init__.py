"""The server behind the page: its guard, its routes and the indexes that it may show."""
