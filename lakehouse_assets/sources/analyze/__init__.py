"""The analyzer: languages, names, countries and accounts out of text."""
