"""One partition for each dataset folder."""

from typing import Any

import dagster as dg

from lakehouse_assets.lake.folder import LakeFolder

NAME = "dataset"


class _Datasets(dg.DynamicPartitionsDefinition):
    """Registers a dataset folder on first use, so that a fresh Dagster instance can build it."""

    def validate_partition_key(self, partition_key: str, context: Any) -> None:
        instance = context.dynamic_partitions_store
        if isinstance(instance, dg.DagsterInstance) and not instance.has_dynamic_partition(NAME, partition_key):
            LakeFolder().dataset(partition_key).require()
            instance.add_dynamic_partitions(NAME, [partition_key])
        super().validate_partition_key(partition_key, context)


datasets = _Datasets(name=NAME)
