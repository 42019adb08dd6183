"""Adding the pages to the HTTP service."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from orchestrator.selector.pages import ask_form, gallery, overview, questions, reporting
from orchestrator.selector.pages.memory import Memory
from orchestrator.selector.pages.problems import no_such_page
from orchestrator.selector.pages.rendering import STATIC
from orchestrator.selector.pages.snapshots import Shelf


def add_pages(app: FastAPI) -> None:
    app.state.memory, app.state.shelf = Memory(), Shelf()
    for module in (overview, reporting, gallery, questions, ask_form):
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.exception_handler(404)(no_such_page)
