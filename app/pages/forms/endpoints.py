from fastapi import APIRouter

from app.pages.forms import (
    comparing,
    datasets,
    deleting,
    importing,
    jobs,
    releasing,
    training,
    trying,
    versions,
)

router = APIRouter()
for _pages in (
    datasets,
    training,
    importing,
    jobs,
    versions,
    trying,
    comparing,
    releasing,
    deleting,
):
    router.include_router(_pages.router)
