"""The file ingestor: archived files become document entities with their text."""
