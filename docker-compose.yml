# Set POSTGRES_PASSWORD and ODDSMITH_API_KEY, for example in .env, then:
#   docker compose up --build --scale worker=3
x-oddsmith: &oddsmith
  build: .
  init: true
  read_only: true
  restart: unless-stopped
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # On disk rather than in memory, since uploads pass through it.
  volumes: [/tmp]
  depends_on:
    database:
      condition: service_healthy

x-database: &database
  ODDSMITH_DATABASE_URL: postgresql://oddsmith@database/oddsmith
  # Kept out of the URL, so that the password may hold any character.
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a secret}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: oddsmith
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a secret}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oddsmith]
      interval: 2s
      retries: 30

  api:
    <<: *oddsmith
    command: [serve, --host, 0.0.0.0, --no-worker]
    environment:
      <<: *database
      ODDSMITH_API_KEY: ${ODDSMITH_API_KEY:?set ODDSMITH_API_KEY to a secret}
    ports:
      - "8000:8000"

  worker:
    <<: *oddsmith
    command: [worker, --probe-port, "8000"]
    environment: *database

volumes:
  database:
