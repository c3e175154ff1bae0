"""The API of evaluation. All of it is for the operator."""

from typing import Annotated

from fastapi import Depends
from msgspec import Struct

from zheval.store.jobs import Order, QueuedJob
from zheval.web.api.operations import Api, json_body
from zheval.web.filters import JobNumber
from zheval.web.jobs.offer import Menu
from zheval.web.jobs.work import Quote
from zheval.web.visit import Operator

api = Api("evaluation")

Ordered = Annotated[Order, Depends(json_body(Order))]


class JobList(Struct):
    jobs: list[QueuedJob]


@api.route("GET", "/menu")
def menu(visit: Operator) -> Menu:
    """What may be evaluated. For the operator."""
    return visit.site.offer.menu(visit.store)


@api.route("POST", "/estimate")
def estimate(visit: Operator, body: Ordered) -> Quote:
    """What an order would send and cost. For the operator."""
    return visit.site.offer.work(visit.store, body).quote(visit.store)


@api.route("GET", "/jobs")
def jobs(visit: Operator) -> JobList:
    """The latest hundred jobs. For the operator."""
    return JobList(visit.store.jobs.latest())


@api.route("POST", "/jobs")
def submit(visit: Operator, body: Ordered) -> QueuedJob:
    """Queue an evaluation. For the operator."""
    return visit.site.queue.submit(visit.store, body)


@api.route("GET", "/jobs/{number}")
def job(visit: Operator, number: JobNumber) -> QueuedJob:
    """A job's state and progress. For the operator."""
    return visit.site.queue.find(visit.store, number)


@api.route("POST", "/jobs/{number}/cancel")
def cancel(visit: Operator, number: JobNumber) -> QueuedJob:
    """Stop a job once its replies in flight are stored. For the operator."""
    return visit.site.queue.cancel(visit.store, number)


@api.route("POST", "/jobs/{number}/resume")
def resume(visit: Operator, number: JobNumber) -> QueuedJob:
    """Queue a job again, to go on where it stopped. For the operator."""
    return visit.site.queue.resume(visit.store, number)
