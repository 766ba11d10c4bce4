"""Mappings: tables in the archive, turned into statements by followthemoney's mapping language."""
