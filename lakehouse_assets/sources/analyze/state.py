"""Whether there is anything to analyse, decided without reading a statement."""

from functools import cached_property
from typing import Any

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import names, visibility
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.resolver.view import View, judged, released_view
from lakehouse_assets.sources.analyze import choice
from lakehouse_assets.statements.translog import Translog

TAG = "analyze"


def output_fingerprint(translog: Translog) -> str:
    return fingerprint([part.path for part in translog.parts if part.origin == names.ANALYZE])


class State:
    """The inputs as they are now, and the record of the last run."""

    def __init__(self, dataset: DatasetFolder) -> None:
        self.dataset, self.settings = dataset, dataset.config().analyze
        self.choice = choice.Choice(self.settings.models)
        self.translog = Translog(dataset)
        self.record: dict[str, Any] = dataset.tags.get(TAG)
        self.passed_over: list[str] = []
        """Why datasets in `known_from` are not among the `views`."""

    @cached_property
    def views(self) -> list[View]:
        """Where known names come from, this dataset first."""
        found = [View([self.translog], judged(self.dataset))]
        for name in self.settings.known_from if self.settings.enabled else []:
            if not (names.is_dataset(name) and self.dataset.lake.dataset(name).exists()):
                raise InvalidInput(
                    f'{self.dataset.label}: analyze.known_from names "{name}", which is not in this lake: '
                    "import it or remove it."
                )
            other = self.dataset.lake.dataset(name)
            # A link publishes the other's id, and even a mere mention shows whom it lists.
            if visibility.declared(self.dataset) and not visibility.is_public(other):
                self.passed_over.append(f'analyze.known_from passes over "{name}", which is private while this is not.')
            elif view := released_view(other):
                found.append(view)
            else:
                self.passed_over.append(f'analyze.known_from passes over "{name}" until that is published.')
        return found

    @cached_property
    def inputs(self) -> str:
        stores = [
            ([log.fingerprint(without=names.ANALYZE) for log in view.translogs], view.judged.fingerprint)
            for view in self.views
        ]
        return fingerprint(stores, self.settings.enabled, self.choice.identity, *self.passed_over)

    @property
    def is_intact(self) -> bool:
        """Whether the results are as the last run left them: no crash, edit or compaction came between."""
        return bool(self.record.get("output") == output_fingerprint(self.translog))

    @property
    def is_fresh(self) -> bool:
        if not (self.settings.enabled or self.record or names.ANALYZE in self.translog.origins):
            return True
        return self.record.get("inputs") == self.inputs and self.is_intact
