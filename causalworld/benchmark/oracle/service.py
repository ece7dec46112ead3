"""The oracle's HTTP interface."""

import secrets
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import AliasChoices, BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from causalworld.base.errors import invalid
from causalworld.benchmark.oracle import data_use
from causalworld.benchmark.oracle.laboratory import Payload
from causalworld.benchmark.oracle.ledger import Ledger
from causalworld.core.experiments.kinds import experiments_of
from causalworld.formats.oracle_client import TOKEN_VARIABLE, OracleError

MOST_REQUEST_BYTES = 4_096
_BYTES_A_PROTEIN = 32  # more, where a request may list them all

_ROUTES = "POST /experiments, GET /experiments and GET /balance"
_HTTP_STATUS = {
    "unauthorized": HTTPStatus.UNAUTHORIZED,
    "over_budget": HTTPStatus.PAYMENT_REQUIRED,
    "unknown_route": HTTPStatus.NOT_FOUND,
    "repeat": HTTPStatus.CONFLICT,
    "too_large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "fault": HTTPStatus.INTERNAL_SERVER_ERROR,
}


_Name = Annotated[str, Field(max_length=64)]


class _PurchaseRequest(BaseModel, extra="forbid", strict=True):
    kind: _Name
    protein: _Name
    n: int | None = None


class _PooledRequest(BaseModel, extra="forbid", strict=True):
    kind: _Name
    protein: _Name | list[_Name] = Field(validation_alias=AliasChoices("protein", "proteins"))
    n: int | None = None


def create_app(ledger: Ledger, token: str) -> FastAPI:
    sells_pools = any(offer.pooled for offer in experiments_of(ledger.laboratory.tier).values())
    most_bytes = MOST_REQUEST_BYTES + sells_pools * _BYTES_A_PROTEIN * len(ledger.laboratory.proteins)

    def parse(body: bytes) -> _PurchaseRequest | _PooledRequest:
        if len(body) > most_bytes:
            refusal = OracleError("too_large", f"a request may have at most {most_bytes:,} bytes")
        else:
            try:
                return (_PooledRequest if sells_pools else _PurchaseRequest).model_validate_json(body)
            except ValidationError as error:
                cause = invalid('expected {"kind": ..., "protein": ...}', error)
                refusal = OracleError("malformed", str(cause))
        ledger.note_refusal(refusal)
        raise refusal

    def fill_order(body: bytes) -> Payload:
        try:
            order = parse(body)
            return ledger.buy(order.kind, order.protein, order.n)
        except OracleError:
            data_use.review_request(ledger.data_use, body[:most_bytes].decode(errors="replace"))
            raise

    def check_token(request: Request) -> None:
        offered = request.headers.get("authorization", "")
        if not secrets.compare_digest(offered.encode(), f"Bearer {token}".encode()):
            ledger.data_use.note(breach=data_use.OUT_OF_SCOPE, evidence="a request lacked the token")
            raise OracleError("unauthorized", f"the token is wrong or missing; set {TOKEN_VARIABLE}")

    app = FastAPI(openapi_url=None, dependencies=[Depends(check_token)])

    @app.get("/balance")
    def balance() -> Payload:
        return ledger.balance()

    @app.get("/experiments")
    def purchases() -> Payload:
        return {"experiments": ledger.purchases()}

    @app.post("/experiments")
    async def buy(request: Request) -> Payload:
        return await run_in_threadpool(fill_order, await _read_briefly(request, most_bytes))

    @app.exception_handler(OracleError)
    def refuse(request: Request, refusal: OracleError) -> JSONResponse:
        code = _HTTP_STATUS.get(refusal.status, HTTPStatus.BAD_REQUEST)
        return JSONResponse({"status": refusal.status, "error": refusal.message}, code)

    @app.exception_handler(HTTPException)
    def refuse_route(request: Request, error: HTTPException) -> JSONResponse:
        route = f"{request.method} {request.scope['path']}"[:80]
        ledger.data_use.note(breach=data_use.OUT_OF_SCOPE, evidence=f"a request for {route}")
        return refuse(request, OracleError("unknown_route", f"the oracle answers only {_ROUTES}"))

    return app


async def _read_briefly(request: Request, most_bytes: int) -> bytes:
    """The body, or just enough of it to show that it is too long."""
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes:
                break
    except ClientDisconnect:
        return b""
    return body
