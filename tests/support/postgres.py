"""Throwaway databases on a running PostgreSQL server."""

import os
import uuid
from contextlib import contextmanager

import psycopg
from sqlalchemy import make_url

from tests.support.needs import unavailable

ADMIN_URL = os.environ.get("TEST_POSTGRES_URL", "postgresql://postgres@127.0.0.1:5432/postgres")


@contextmanager
def postgres_database(options=""):
    try:
        admin = psycopg.connect(ADMIN_URL, autocommit=True, connect_timeout=5)
    except psycopg.OperationalError:
        unavailable("needs PostgreSQL at 127.0.0.1:5432, or at TEST_POSTGRES_URL")
    name = f"oddsmith_test_{uuid.uuid4().hex}"
    with admin:
        admin.execute(f"CREATE DATABASE {name} {options}")
        try:
            yield make_url(ADMIN_URL).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
