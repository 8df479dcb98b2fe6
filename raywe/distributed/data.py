"""The passes that prepare a corpus, on Ray Data."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import ray
import ray.data

from raywe.errors import RayweError
from raywe.text.preparation import Reader, Step


@dataclass(frozen=True)
class DataMapper:
    """A `Mapper` that streams rows through the cluster."""

    readers: int

    def __call__(
        self, step: Step, tasks: pa.Table, read: Reader | None = None
    ) -> Iterator[pa.Table]:
        context = ray.data.DataContext.get_current().copy()
        context.raise_original_map_exception = True
        context.target_min_block_size = 0
        context.target_max_block_size = 1 << 22  # So that each batch of text is passed on at once.
        with ray.data.DataContext.current(context):
            # `take`, because a slice would carry the whole table with it.
            rows = ray.data.from_arrow([tasks.take([i]) for i in range(len(tasks))])
        options = {"batch_format": "pyarrow", "batch_size": None, "zero_copy_batch": True}
        if read:
            # A reader that held a CPU while it waits could leave none for the step that it feeds.
            pool = ray.data.TaskPoolStrategy(size=self.readers)
            rows = rows.map_batches(
                lambda task: (yield from read(task)), num_cpus=0, compute=pool, **options
            )

        def each_row(batch: pa.Table) -> Iterator[pa.Table]:
            for i in range(len(batch)):
                yield step(batch[i : i + 1])

        try:
            results = rows.map_batches(each_row, num_cpus=1, **options)
            yield from results.iter_batches(batch_size=None, batch_format="pyarrow")
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, RayweError | OSError):
                raise error.cause from None
            raise
