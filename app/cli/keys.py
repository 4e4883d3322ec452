"""`oddsmith keys`."""

from typing import Annotated

import typer

from app.access.roles import Role

cli = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@cli.command()
def create(
    role: Annotated[Role, typer.Option(help="Each may do all that those before it may.")],
    name: Annotated[str | None, typer.Option(help="Who holds it, for the history.")] = None,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from app.access.service import create_key
    from app.cli.database import migrated_runtime

    typer.echo(create_key(migrated_runtime(), role, name))


@cli.command("list")
def list_all() -> None:
    """List each key's id, role, state, creation time and name."""
    from app.access.service import list_keys
    from app.cli.database import migrated_runtime

    for key in list_keys(migrated_runtime()):
        state = "revoked" if key.revoked_at else "active"
        created = f"{key.created_at:%Y-%m-%dT%H:%M:%SZ}"
        typer.echo(f"{key.id}  {key.role:7}  {state:7}  {created}  {key.name or ''}".rstrip())


@cli.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Revoke a key. Running servers refuse it within a second."""
    from app.access.service import revoke_key
    from app.cli.database import migrated_runtime

    revoke_key(migrated_runtime(), key_id)
    typer.echo(f"Revoked {key_id}.")
