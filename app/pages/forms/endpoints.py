from fastapi import APIRouter

from app.pages.forms import (
    comparing,
    datasets,
    deleting,
    importing,
    jobs,
    monitoring,
    releasing,
    training,
    trying,
    versions,
)

_TO_A_VERSION = (datasets, training, importing, jobs)
_WITH_IT = (trying, versions, comparing, releasing, monitoring, deleting)

router = APIRouter()
for _pages in (*_TO_A_VERSION, *_WITH_IT):
    router.include_router(_pages.router)
