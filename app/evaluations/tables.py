from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from app.core.database import Base, now


class EvaluationRow(Base):
    """`id` is that of the job. `overview` is what a listing shows, and `result` is everything."""

    __tablename__ = "evaluations"

    id: Mapped[str] = mapped_column(primary_key=True)
    dataset: Mapped[str]
    overview: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=now)
    created_by: Mapped[str]
    result: Mapped[dict[str, Any]] = mapped_column(deferred=True)
