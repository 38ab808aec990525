# A Postgres server with pgvector, on this machine only. See docs/operations.md.
services:
  postgres:
    image: pgvector/pgvector:pg18
    environment:
      POSTGRES_DB: casestore
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in the environment or in .env}
    ports:
      - "127.0.0.1:${POSTGRES_PORT:-5432}:5432"
    volumes:
      # From Postgres 18 the data is in /var/lib/postgresql/18/docker, not in .../data.
      - data:/var/lib/postgresql
    shm_size: 4gb  # a parallel HNSW build keeps its graph here
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on the socket only.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=postgres", "--dbname=casestore"]
      interval: 2s
      timeout: 5s
      retries: 30
    restart: unless-stopped

volumes:
  data:
