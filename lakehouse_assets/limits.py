"""Sizes past which input is refused. docs/operations.md lists them."""

MB = 1024 * 1024

# A statement whose value and original value are nothing but quotes still fits.
LINE_BYTES = 128 * MB
# One line of JSON, which is also the most that an export may hold for one entity.
ENTITY_BYTES = 1024 * MB
# followthemoney's own CSV reader takes no longer field.
VALUE_BYTES = 30 * MB
ID_BYTES = 1024
ENTITY_NESTING = 32
TABLE_COLUMNS = 16_384
YAML_BYTES = 2 * MB
YAML_NESTING = 64
# Counted with aliases expanded, which is how a few lines of YAML become gigabytes.
YAML_NODES = 500_000
# XML and JSON are streamed, so this bounds one record, or the part of the file that its columns reach into.
RECORD_BYTES = 256 * MB
RECORD_NESTING = 256
DOWNLOAD_BYTES = 65_536 * MB
RETRY_AFTER_SECONDS = 600
PACKAGE_DEPTH = 8
PACKAGE_BYTES = 8192 * MB
PACKAGE_MEMBERS = 1_000_000
# In times its own size, on top of the bytes of a package: once as mail, and once more as attachments.
MAILBOX_EXPANSION = 3
TEXT_BYTES = 256 * MB
IMAGE_PIXELS = 400_000_000
