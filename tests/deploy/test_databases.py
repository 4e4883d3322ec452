"""What a database must be, and which of its settings are ours to choose."""

import sqlite3

import pytest
from sqlalchemy import make_url
from sqlalchemy.exc import DBAPIError

from app.core.errors import ServiceError, problem_of
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.startup.migrate import prepare_database
from tests.support.postgres import postgres_database
from tests.support.server import eventually


def test_an_old_sqlite_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    runtime = Runtime(Settings(data_dir=tmp_path, database_url=None))
    with pytest.raises(ServiceError, match=r"needs 3\.35 or later") as refusal:
        prepare_database(runtime.engine, upgrade=True)
    assert refusal.value.code == "unsupported_database"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_is_refused(encoding):
    with postgres_database(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0") as url:
        engine = Runtime(Settings(database_url=url)).engine
        with pytest.raises(ServiceError, match=f"is {encoding}, and Oddsmith needs UTF8"):
            prepare_database(engine, upgrade=True)


def settings_in_force(url, **query):
    given = make_url(url).update_query_dict(query).render_as_string(hide_password=False)
    with Runtime(Settings(database_url=given), runs_jobs=True).engine.connect() as connection:
        parameters = connection.connection.driver_connection.info.get_parameters()
        idle = connection.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar()
    return parameters["connect_timeout"], parameters["keepalives_idle"], idle


def test_the_url_and_libpqs_variables_win_over_our_defaults(monkeypatch):
    with postgres_database() as url:
        assert settings_in_force(url) == ("3", "4", "10s")
        options = "-c idle_in_transaction_session_timeout=7min"
        given = {"connect_timeout": "20", "keepalives_idle": "60", "options": options}
        assert settings_in_force(url, **given) == ("20", "60", "7min")
        monkeypatch.setenv("PGCONNECT_TIMEOUT", "9")
        assert settings_in_force(url) == ("9", "4", "10s")


def test_a_transaction_that_was_ended_for_its_silence_counts_as_an_outage():
    with postgres_database() as url:
        engine = Runtime(Settings(database_url=url)).engine
        with engine.connect() as silent, engine.connect() as other:
            silent.exec_driver_sql("SET idle_in_transaction_session_timeout = 50")
            silent.exec_driver_sql("SELECT pg_advisory_xact_lock(1)")
            eventually(lambda: other.exec_driver_sql("SELECT pg_try_advisory_lock(1)").scalar())
            with pytest.raises(DBAPIError) as ended:
                silent.commit()
        assert problem_of(ended.value)["code"] == "database_unavailable"
