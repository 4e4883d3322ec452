"""Settings, each read from an `ODDSMITH_*` environment variable.

There is no setting named `host` or `port`: a Kubernetes Service called oddsmith injects
`ODDSMITH_PORT=tcp://...` into every pod.
"""

import os
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
import psutil
from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

MIB = 2**20

Size = Annotated[ByteSize, Field(gt=0)]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ODDSMITH_", env_ignore_empty=True, hide_input_in_errors=True
    )

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("oddsmith"))
    database_url: SecretStr | None = None
    api_key: SecretStr | None = None
    path_prefix: str = Field(default="", pattern=r"^(/[\w.~-]+)*$")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    max_upload_bytes: Size = ByteSize(1024 * MIB)
    max_prediction_bytes: Size = ByteSize(32 * MIB)
    max_request_bytes: Size = ByteSize(MIB)
    max_columns: PositiveInt = 10_000
    max_classes: PositiveInt = 1_000
    max_nesting: PositiveInt = 4
    max_estimators: PositiveInt = 5_000
    max_queued_jobs: PositiveInt = 200

    model_cache_bytes: Size = ByteSize(2048 * MIB)
    job_threads: PositiveInt = Field(default_factory=_usable_cores)
    job_seconds: PositiveFloat = 3600
    job_memory_bytes: Size = Field(
        default_factory=lambda: ByteSize(psutil.virtual_memory().total * 3 // 4)
    )
    worker_timeout_seconds: PositiveFloat = 10
