"""The client's methods for watching a model in production, and for changing it safely."""

from datetime import date
from typing import Any

from oddsmith_client import tables
from oddsmith_client.connection import Connection, path
from oddsmith_client.errors import Json, pass_on
from oddsmith_client.tables import Table

PRODUCTION = "production"

#: A number, an alias or `latest`.
Version = int | str
#: A date or a time, which is in UTC if it has no zone.
Moment = date | str | None


class Production:
    _server: Connection

    def monitor(
        self, model: str, since: Moment = None, until: Moment = None, by: str = "day"
    ) -> Json:
        """Each version's drift, estimates and live metrics, `by` hour, day, week or month."""
        query = _span(since, until) | {"by": by}
        result = self._server.call("GET", path("models", model, "monitor"), params=query)
        pass_on(result["warnings"])
        return result

    def start_logging(self, model: str, id_column: str, keep_days: float = 90) -> Json:
        """Keep each scored row with its answer, so that outcomes can be joined to it."""
        asked = {"id_column": id_column, "keep_days": keep_days}
        return self._server.call("PUT", path("models", model, "logging"), json=asked)

    def logging(self, model: str) -> Json:
        """How the model is logged, and how much its log holds."""
        return self._server.call("GET", path("models", model, "logging"))

    def logged_rows(self, model: str, id: str | int) -> Json:
        """What was sent and answered for one id, and its outcome."""
        return self._server.call("GET", path("models", model, "logging", "rows"), params={"id": id})

    def erase_log(self, model: str) -> None:
        """Stop logging, and erase the logged rows, their outcomes and datasets made of them."""
        self._server.call("DELETE", path("models", model, "logging"))

    def add_outcomes(self, model: str, table: Table, **reading: Any) -> Json:
        """Send a table with the id column and the target. `reading` is as for `upload`."""
        route = path("models", model, "outcomes")
        with tables.opened(table) as body:
            result = self._server.call("POST", route, body=body, params=reading)
        pass_on(result["warnings"])
        return result

    def logged_dataset(self, model: str, since: Moment = None, until: Moment = None) -> Json:
        """Make a dataset of the logged rows that have an outcome. Its id is under `dataset`."""
        route = path("models", model, "logging", "dataset")
        return self._server.run_job(route, params=_span(since, until))["result"]

    def alias(self, model: str, alias: str = PRODUCTION) -> Json:
        """Its `version`, `canary`, `shadow` and `gate`."""
        return self._server.call("GET", path("models", model, "aliases", alias))

    def set_canary(
        self, model: str, version: Version | None, share: float = 0.1, alias: str = PRODUCTION
    ) -> Json:
        """Have `version` answer a share of the alias's requests. None ends the canary."""
        canary = None if version is None else {"version": version, "share": share}
        return self._amend(model, alias, {"canary": canary})

    def set_shadow(self, model: str, version: Version | None, alias: str = PRODUCTION) -> Json:
        """Have `version` score the alias's requests without answering. None ends the shadow."""
        return self._amend(model, alias, {"shadow": version})

    def set_gate(self, model: str, alias: str = PRODUCTION, **gate: Any) -> Json:
        """`gate` takes `min` and `max`, which bound metrics by name, and a `dataset` id."""
        return self._server.call("PUT", path("models", model, "aliases", alias, "gate"), json=gate)

    def gate(self, model: str, alias: str = PRODUCTION) -> Json:
        return self._server.call("GET", path("models", model, "aliases", alias, "gate"))

    def delete_gate(self, model: str, alias: str = PRODUCTION) -> None:
        self._server.call("DELETE", path("models", model, "aliases", alias, "gate"))

    def verdict(
        self, model: str, version: Version, alias: str = PRODUCTION, *, canary: bool = False
    ) -> Json:
        """Whether the alias could move to `version`, and if not why. Nothing moves."""
        route = path("models", model, "aliases", alias, "verdict")
        return self._server.call("GET", route, params={"version": version, "canary": canary})

    def _amend(self, model: str, alias: str, change: Json) -> Json:
        """A PUT gives the whole alias, so the rest is sent as it stands."""
        current = self.alias(model, alias)
        # The alias stands for its own version, so that a promotion made meanwhile is not undone.
        whole = {
            "version": alias,
            "canary": current["canary"],
            "shadow": current["shadow"],
        } | change
        result = self._server.call("PUT", path("models", model, "aliases", alias), json=whole)
        pass_on(result["warnings"])
        return result


def _span(since: Moment, until: Moment) -> dict[str, str]:
    given = {"since": since, "until": until}
    return {name: at if isinstance(at, str) else at.isoformat() for name, at in given.items() if at}
