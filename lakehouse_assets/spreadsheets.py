"""What a spreadsheet would run instead of show."""

FORMULA = r"^(\s*[-=+@]|[\t\r])"
