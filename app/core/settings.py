"""Settings, each read from an `ODDSMITH_*` environment variable.

There is no setting named `host` or `port`: a Kubernetes Service called oddsmith injects
`ODDSMITH_PORT=tcp://...` into every pod.
"""

from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.core.capacity import container, machine_cores, machine_memory

MIB = 2**20
MODEL_CACHE_BYTES = 2048 * MIB
#: About what the processes of `oddsmith serve` take while they are idle.
CODE_BYTES = 512 * MIB

Size = Annotated[ByteSize, Field(gt=0)]


def default_model_cache(processes: int = 1) -> ByteSize:
    limit = container().memory
    share = _room_in(limit.size) // 4 // processes if limit else MODEL_CACHE_BYTES
    return ByteSize(min(share, MODEL_CACHE_BYTES))


def default_job_memory(total: int | None = None) -> ByteSize:
    limit = container().memory
    return ByteSize((total or (_room_in(limit.size) if limit else machine_memory())) * 3 // 4)


def _room_in(container_bytes: int) -> int:
    return max(container_bytes - CODE_BYTES, container_bytes // 4)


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
    max_reply_bytes: Size = ByteSize(128 * MIB)
    max_connections: PositiveInt = 4096
    idle_seconds: PositiveFloat = 75
    max_columns: PositiveInt = 10_000
    max_classes: PositiveInt = 1_000
    max_nesting: PositiveInt = 4
    max_estimators: PositiveInt = 5_000
    max_queued_jobs: PositiveInt = 200

    model_cache_bytes: Size = Field(default_factory=lambda: default_model_cache())
    monitor_buffer_bytes: Size = ByteSize(128 * MIB)
    job_threads: PositiveInt = Field(default_factory=lambda: container().cores or machine_cores())
    job_seconds: PositiveFloat = 3600
    job_memory_bytes: Size = Field(default_factory=lambda: default_job_memory())
    keep_jobs_days: float = Field(default=90, gt=0)
    worker_timeout_seconds: PositiveFloat = 10
