"""Scores a dataset a block at a time, into one stored result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy.orm import Session

from app.batches import archive
from app.batches.tables import BatchRow
from app.datasets import service as datasets
from app.datasets.loading import Loader, Span, spans_of
from app.datasets.tables import DatasetRow
from app.jobs.handler import JobContext, Publish
from app.monitoring.batches import BatchRecord
from app.monitoring.seen import Seen
from app.reading.names import find_name
from app.scoring.frames import block_rows, result_frame
from app.scoring.predictor import Predictor
from app.scoring.unusual import UnusualCells, refuse
from app.serving.cache import find_version, load_predictor
from app.serving.options import ScoringOptions
from models.core.threads import map_ahead


def run(job: JobContext) -> Publish:
    runtime, payload = job.runtime, job.payload
    with runtime.transaction() as db:
        version = find_version(db, payload["model"], payload["version"])
        dataset = datasets.get(db, payload["dataset"])
    scoring = _Scoring(job, load_predictor(runtime, version), dataset)
    blob = runtime.blobs.stage(scoring.blocks())
    scoring.record.finish()
    columns, warnings = scoring.columns, scoring.warnings()
    about = {"model": version.model, "version": version.number, "dataset": dataset.id}

    def publish(db: Session) -> dict[str, Any]:
        scoring.record.publish(db)
        stored = {"file_blob": runtime.blobs.keep(db, blob), "created_by": job.caller}
        db.add(BatchRow(id=job.job_id, rows=dataset.rows, columns=columns, **about, **stored))
        file = f"{runtime.settings.path_prefix}/api/v1/batches/{job.job_id}/file"
        return {**about, "rows": dataset.rows, "file": file, "warnings": warnings}

    return publish


class _Scoring:
    """Threads score the next blocks while the caller stores this one."""

    def __init__(self, job: JobContext, predictor: Predictor, dataset: DatasetRow) -> None:
        self.columns: list[str] = []
        self._job, self._predictor, self._dataset = job, predictor, dataset
        kinds, reading = predictor.cells.kinds, predictor.version.reading
        self.record = BatchRecord(job.runtime, predictor)
        names = [column["name"] for column in dataset.columns]
        place = find_name(self.record.id_column, names) if self.record.id_column else None
        self._id_columns = [] if place is None else [names[place]]
        keep = list(dict.fromkeys(job.payload["keep"] + self._id_columns))
        self._loader = Loader(job.runtime, dataset, kinds, reading, keep)
        #: For each warning's code and column: how many rows got it, and its first message.
        self._rows: Counter[tuple[str, str]] = Counter()
        self._messages: dict[tuple[str, str], str] = {}
        # A job that an earlier release queued has no options.
        self._options = ScoringOptions.model_validate(job.payload.get("options", {}))
        self._wanted = predictor.explainer.wanted(self._options.explain, self._options.reasons)

    def blocks(self) -> Iterator[bytes]:
        # With many classes or contributions a result outgrows its rows, so a part is cut up.
        width = self._predictor.outputs + any(self._wanted) * len(self._predictor.explainer.names)
        spans = spans_of(self._dataset, block_rows(width))
        for block, findings, done in map_ahead(self._score, spans, self._job.threads):
            for finding in findings:
                kind = finding.code, finding.column.name
                self._rows[kind] += len(finding.rows)
                self._messages.setdefault(kind, finding.message)
            self._job.progress(done, self._dataset.rows, "scoring")
            yield block
        yield archive.END

    def warnings(self) -> list[dict[str, Any]]:
        return [
            {
                "code": code,
                "column": column,
                "message": f"In {rows:,} of the rows, {self._messages[code, column]}",
            }
            for (code, column), rows in self._rows.items()
        ]

    def _score(self, span: Span) -> tuple[bytes, Sequence[UnusualCells], int]:
        predictor = self._predictor
        table, kept = self._loader.read(span)
        features, findings = predictor.encode(table)
        if findings and self._options.strict:
            raise refuse(findings, span.first_row)
        scored = predictor.score(features, findings, self._options.threshold, span.first_row)
        explained = predictor.explainer.as_arrays(scored, self._wanted)
        ids = [cell for name in self._id_columns for cell in kept.get_column(name).to_list()]
        self.record.add(Seen.of(scored, table, self.record.id_column and ids), span.first_row)
        asked = kept.get_columns()[: len(self._job.payload["keep"])]
        frame = result_frame(predictor.model, scored, asked, explained)
        self.columns = frame.columns
        block = archive.write_block(frame, span.first_row)
        return block, scored.findings, span.first_row + len(table)
