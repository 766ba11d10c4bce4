"""The metadata of config.yml that may be published: followthemoney's keys, and those that catalogs add."""

_ORGANISATION = {"name", "name_en", "acronym", "url", "logo_url", "description", "country", "country_label", "official"}

NESTED = {
    "publisher": _ORGANISATION,
    "maintainer": _ORGANISATION,
    "coverage": {"start", "end", "countries", "frequency", "schedule"},
    "data": {"url", "format", "lang"},
    "resources": {"name", "title", "url", "checksum", "size", "mime_type", "timestamp"},
}
"""The keys whose values have keys of their own."""

DESCRIPTIVE = {
    *("name", "title", "summary", "description", "url", "license", "category", "tags", "updated_at"),
    *("deprecated", "deprecation", "disabled", "prefix", "country", "content_type", "data_url", "logo_url"),
    *NESTED,
}
"""What an index takes from config.yml."""

COMPUTED = {
    *("version", "last_export", "last_change", "entity_count", "thing_count", "document_count", "built_from"),
    *("type", "children", "datasets", "scopes", "index_url", "delta_url"),
}
"""What a build works out. A config.yml that was copied from an index has these too, to no effect on them."""

KNOWN = DESCRIPTIVE | COMPUTED
