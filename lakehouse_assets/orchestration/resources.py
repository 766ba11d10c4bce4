"""The lake, and the switches that a run can be given."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import copy
from functools import cache

import dagster as dg
from pydantic import Field, PrivateAttr

from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.orchestration import liveness
from lakehouse_assets.parallel import T
from lakehouse_assets.project import Project
from lakehouse_assets.sources.run import Options, Run
from lakehouse_assets.statements import opening

BROKER = "LAKEHOUSE_CELERY_BROKER"


class LakeResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The lake that the assets read and write."""

    uri: str | None = Field(
        default=None, description="A folder or s3://BUCKET/FOLDER. Empty: LAKEHOUSE_URI, else ./lake."
    )
    force: bool = Field(
        default=False, description="List the archive, run the mappings and export again, even if unchanged."
    )
    retry_failed: bool = Field(default=False, description="Extract the documents that failed once more.")
    verify: bool = Field(default=False, description="Let the `integrity` check read every blob, statement and export.")
    allow_shrink: bool = Field(default=False, description="Take a source's edition even if it has lost much.")

    # Kept for the run, since opening a folder is a request to S3.
    _folder: LakeFolder | None = PrivateAttr(default=None)
    _datasets: dict[str, DatasetFolder] = PrivateAttr(default_factory=dict)
    _held: ExitStack = PrivateAttr(default_factory=ExitStack)

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        self._folder, self._datasets, self._held = None, {}, ExitStack()
        # On a cluster this is one step of the run, which another worker may take over.
        if context.run and context.instance and not context.instance.is_ephemeral and not os.environ.get(BROKER):
            lease = liveness.lease(self.folder(), context.run.run_id)
            if lease.try_acquire():
                self._held.callback(lease.release)

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        self._held.close()

    @contextmanager
    def holding(self, manager: AbstractContextManager[T]) -> Iterator[T]:
        """Let go at the end of the run at the latest: an asset whose IO manager fails is never resumed."""
        with ExitStack() as stack:
            self._held.callback(stack.__exit__, GeneratorExit, GeneratorExit(), None)
            yield stack.enter_context(manager)

    def run(self, project: Project, stage: str, dataset: str) -> Run:
        """Each step reads config.yml once."""
        folder = copy(self.dataset(dataset))
        folder.config = cache(folder.config)  # type: ignore[method-assign]
        return project.run(stage, folder, self.options())

    def options(self) -> Options:
        return Options(self.force, self.retry_failed, self.verify, self.allow_shrink)

    def folder(self) -> LakeFolder:
        self._folder = self._folder or LakeFolder(self.uri)
        return self._folder

    def dataset(self, name: str) -> DatasetFolder:
        if name not in self._datasets:
            dataset = self.folder().dataset(name).pinned()
            opening.prepare(dataset, thorough=self.force)
            self._datasets[name] = dataset
        return self._datasets[name]
