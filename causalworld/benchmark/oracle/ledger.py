"""The budget. The audit log is its only record, so the two cannot disagree."""

import logging
import secrets
import threading
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from causalworld.base.errors import InputError, unknown
from causalworld.base.output import holding, new_path
from causalworld.benchmark.formats import AUDIT_LOG, TERMS, Terms, read_log, read_stored, worlds_of_log
from causalworld.benchmark.oracle.journal import Journal, sync
from causalworld.benchmark.oracle.laboratory import Laboratory, Payload, dollars, prices_of
from causalworld.core.experiments.kinds import experiments_of
from causalworld.formats.oracle_client import Client, OracleError, Result

DATA_USE_LOG = "data_use.jsonl"

_RESERVE_BYTES = 8_192

_logger = logging.getLogger(__name__)


class Sale(BaseModel):
    """A line of the audit log. It was delivered if its status is `ok`. A screen has `proteins`, and no `protein`."""

    action: str
    protein: str
    status: str
    cost: NonNegativeInt
    result: Payload = {}
    proteins: list[str] = []


def read_sales(log: Path) -> list[Sale]:
    """The experiments that were delivered, oldest first."""
    return [line for line in read_log(log, Sale) if line.status == "ok"]


class Ledger:
    """Sells experiments one at a time. Opened on an earlier ledger's folder, it carries on from there."""

    def __init__(self, laboratory: Laboratory, budget: str, folder: Path) -> None:
        self.budget = dollars(budget)
        self.faults: list[str] = []
        self.laboratory = laboratory
        self._lock = threading.Lock()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            busy = f"another oracle is writing {folder / AUDIT_LOG}; stop it, or choose another folder"
            stack.enter_context(holding(folder, busy))
            self._audit = stack.enter_context(
                closing(Journal(folder / AUDIT_LOG, world=laboratory.fingerprint))
            )
            self.data_use = stack.enter_context(closing(Journal(folder / DATA_USE_LOG)))
            self.token = _agree_terms(folder, laboratory.fingerprint, budget).token
            self._sold = read_sales(folder / AUDIT_LOG)
            # Room in which to log that the disk is full.
            self._reserve = folder / ".reserve"
            stack.callback(self._reserve.unlink, missing_ok=True)
            self._reserve.write_bytes(bytes(_RESERVE_BYTES))
            self.close = stack.pop_all().close

    @property
    def spent(self) -> int:
        return sum(line.cost for line in self._sold)

    def balance(self) -> Payload:
        spent, prices = self.spent, prices_of(self.laboratory.tier)
        return {"budget": self.budget, "spent": spent, "remaining": self.budget - spent, "prices": prices}

    def purchases(self) -> list[Payload]:
        return [line.result for line in self._sold]

    def buy(self, kind: str, protein: str | Iterable[str], people: int | None = None) -> Payload:
        """The result, once its purchase is on disk. An `OracleError` costs nothing."""
        kind = kind.strip().lower()
        named = sorted(
            {str(each).strip().upper() for each in ([protein] if isinstance(protein, str) else protein)}
        )
        with self._lock:
            try:
                return self._sell(self._order(kind, named, people))
            except OracleError as refusal:
                self.note_refusal(refusal, kind, _in_brief(named))
                raise

    def note_refusal(self, refusal: OracleError, kind: str = "request", protein: str = "") -> None:
        line = {"action": kind, "protein": protein, "status": refusal.status, "cost": 0}
        if refusal.status != "fault" or len(self.faults) > 1:
            self._audit.note(**line, error=refusal.message)
            return
        # Harbor's verifier learns of a fault from the log, so the first is written even past the cap.
        with suppress(OSError):
            self._reserve.unlink(missing_ok=True)
            self._audit.write(**line, error=refusal.message)

    def _order(self, kind: str, named: list[str], people: int | None) -> Sale:
        proteins, offers = self.laboratory.proteins, experiments_of(self.laboratory.tier)
        if kind not in offers:
            raise OracleError("unknown_kind", str(unknown("kind of experiment", kind, offers)))
        offer = offers[kind]
        if offer.pooled and named == ["ALL"]:
            named = sorted(proteins)
        if not named or (len(named) > 1 and not offer.pooled):
            wanted = "at least one protein" if offer.pooled else "one protein"
            raise OracleError("malformed", f"a {kind} takes {wanted}, and {len(named):,} were named")
        if strangers := set(named).difference(proteins):
            raise OracleError("unknown_protein", str(unknown("protein", min(strangers), proteins)))
        if people not in (None, offer.people):
            raise OracleError("malformed", f"a {kind} always has n = {offer.people}, not {people}")
        if any((line.action, line.proteins or [line.protein]) == (kind, named) for line in self._sold):
            raise OracleError("repeat", f"the {kind} of {_in_brief(named)} is already among your purchases")
        remaining = self.budget - self.spent
        if offer.price > remaining:
            raise OracleError("over_budget", f"a {kind} costs ${offer.price:,}, and ${remaining:,} is left")
        protein, pool = ("", named) if offer.pooled else (named[0], [])
        return Sale(action=kind, protein=protein, status="ok", cost=offer.price, proteins=pool)

    def _sell(self, line: Sale) -> Payload:
        kind, protein = line.action, line.protein or _in_brief(line.proteins)
        try:
            line.result = self.laboratory.answer(kind, line.protein or line.proteins)
            self._audit.write(**line.model_dump(exclude=None if line.proteins else {"proteins"}))
        except Exception as error:
            # The cause may quote the sealed half, so only the organiser sees it.
            _logger.exception("the %s of %s failed", kind, protein)
            self.faults.append(f"the oracle's {kind} of {protein} failed: {error!r}")
            raise OracleError("fault", "the oracle failed, and nothing was charged") from None
        self._sold.append(line)
        return line.result


def _in_brief(named: list[str]) -> str:
    return named[0] if len(named) == 1 else f"{len(named):,} proteins"


def _agree_terms(folder: Path, world: str, budget: str) -> Terms:
    path = folder / TERMS
    is_foreign = worlds_of_log(folder / AUDIT_LOG) - {world}
    if is_foreign or (path.exists() and read_stored(path, Terms).world != world):
        raise InputError(f"{folder} holds the logs of another world; choose another folder")
    if not path.exists():
        with new_path(path) as draft:
            terms = Terms(world=world, budget=budget, token=secrets.token_hex(24))
            draft.write_text(terms.model_dump_json(), "utf-8")
            sync(draft)
    terms = read_stored(path, Terms)
    if terms.budget != budget:
        raise InputError(f"{folder} holds logs for the budget {terms.budget}; choose another folder")
    return terms


class DirectClient(Client):
    """A client for a ledger in this process, for systems on which the oracle is not served."""

    def __init__(self, ledger: Ledger) -> None:
        self.url, self.token, self._ledger = "", ledger.token, ledger

    def request_experiment(self, kind: str, protein: str | Iterable[str], n: int | None = None) -> Payload:
        return Result(self._ledger.buy(kind, protein, n))

    def balance(self) -> Payload:
        return self._ledger.balance()

    def purchases(self) -> list[Payload]:
        return list(map(Result, self._ledger.purchases()))
