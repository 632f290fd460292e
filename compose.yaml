# Two replicas on one Postgres and one Redis. Copy deploy/env.example to .env and fill it in, edit
# deploy/teamhand.toml, and run `docker compose up --build --wait`. See docs/operations.md.
name: teamhand

# Two services, so that they can be replaced one at a time.
x-replica: &replica
  build: .
  env_file: .env
  environment:
    TEAMHAND_CONFIG: /etc/teamhand/teamhand.toml
    TEAMHAND_KEY: ${TEAMHAND_KEY:?set it in .env to the output of openssl rand -hex 32}
  volumes:
    - ./deploy:/etc/teamhand:ro
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started
  healthcheck:
    test: [CMD, teamhand, health, --ready]
  restart: unless-stopped
  # The drain takes up to 30 seconds.
  stop_grace_period: 40s
  # It reaps what MCP servers leave behind.
  init: true
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
    # bubblewrap needs these three, which weaken the container. Without them no code is run.
    # - seccomp=unconfined
    # - apparmor=unconfined
    # - systempaths=unconfined

services:
  teamhand-1:
    <<: *replica
    ports: ["127.0.0.1:8787:8787"]

  teamhand-2:
    <<: *replica
    ports: ["127.0.0.1:8788:8787"]

  postgres:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: teamhand
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env to the output of openssl rand -hex 32}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256m
    healthcheck:
      # While it sets itself up, it answers on its socket but not over TCP.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, teamhand]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    # It holds only copies and counts, so nothing is written to disk.
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env to the output of openssl rand -hex 32}
      - --save
      - ""
      - --maxmemory
      - 256mb
      - --maxmemory-policy
      - allkeys-lru
    restart: unless-stopped

volumes:
  postgres:
