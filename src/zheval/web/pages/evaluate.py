"""Ordering an evaluation, and watching the queue."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response
from fastapi.responses import RedirectResponse

from zheval.core.errors import ZhevalError
from zheval.runner.lineup import ROUND
from zheval.store.jobs import Order
from zheval.web.filters import JobNumber
from zheval.web.jobs.work import Quote
from zheval.web.visit import Operator, Visit

router = APIRouter(prefix="/evaluate")

Field = Annotated[str, Form()]


def _order(
    model: Field,
    benchmark: Field,
    judge: Field = "",
    sample: Annotated[int | None, Form(ge=1, le=2**40)] = None,
) -> Order:
    return Order(model, benchmark, judge or None, sample)


Ordered = Annotated[Order, Depends(_order)]


@router.get("")
def form(visit: Operator) -> Response:
    return _page(visit)


@router.post("")
def estimate(visit: Operator, order: Ordered) -> Response:
    work = visit.site.offer.work(visit.store, order)
    try:
        return _page(visit, order, work.quote(visit.store))
    except ZhevalError as error:
        return _page(visit, order, fault=error)


@router.post("/jobs")
def start(visit: Operator, order: Ordered) -> Response:
    visit.site.queue.submit(visit.store, order)
    return RedirectResponse("/evaluate", 303)


@router.post("/jobs/{number}/cancel")
def cancel(visit: Operator, number: JobNumber) -> Response:
    visit.site.queue.cancel(visit.store, number)
    return RedirectResponse("/evaluate", 303)


@router.post("/jobs/{number}/resume")
def resume(visit: Operator, number: JobNumber) -> Response:
    visit.site.queue.resume(visit.store, number)
    return RedirectResponse("/evaluate", 303)


def _page(
    visit: Visit,
    order: Order | None = None,
    quote: Quote | None = None,
    fault: ZhevalError | None = None,
) -> Response:
    return visit.page(
        "evaluate",
        menu=visit.site.offer.menu(visit.store),
        offer=visit.site.offer,
        order=order,
        quote=quote,
        fault=fault,
        jobs=visit.store.jobs.latest(),
        round_prefix=ROUND,
    )
