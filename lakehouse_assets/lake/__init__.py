"""The folders and small files of a lake, on a disk or in S3."""
