from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from app.core.metrics import counters
from app.monitoring.gauges import MonitorGauges
from app.server.job_metrics import JobMetrics
from app.web.dependencies import CurrentRuntime
from app.web.schemas import Reply

router = APIRouter(tags=["Operations"])


class ProbeOut(Reply):
    status: str = "ok"


@router.get("/healthz")
async def check_alive() -> ProbeOut:
    """Answers as long as the process is alive."""
    return ProbeOut()


@router.get("/readyz")
async def check_ready() -> ProbeOut:
    """Answers once predictions can be served. Loaded models do not need the database."""
    return ProbeOut()


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(runtime: CurrentRuntime) -> Response:
    """Prometheus metrics, added up over this server's processes."""
    collectors = counters(), runtime.shared(JobMetrics), runtime.shared(MonitorGauges)
    return Response(b"".join(map(generate_latest, collectors)), media_type=CONTENT_TYPE_LATEST)
