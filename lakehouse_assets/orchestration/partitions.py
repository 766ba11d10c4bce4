"""One partition for each dataset folder."""

from typing import Any

import dagster as dg

from lakehouse_assets.lake import names

NAME = "dataset"


class _Datasets(dg.DynamicPartitionsDefinition):
    """Registers a name on first use, for a fresh Dagster instance. A run that finds no such folder takes it back."""

    def validate_partition_key(self, partition_key: str, context: Any) -> None:
        instance = context.dynamic_partitions_store
        if isinstance(instance, dg.DagsterInstance) and not instance.has_dynamic_partition(NAME, partition_key):
            instance.add_dynamic_partitions(NAME, [names.check_dataset(partition_key)])
        super().validate_partition_key(partition_key, context)


datasets = _Datasets(name=NAME)
