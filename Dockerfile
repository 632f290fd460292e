FROM rust:1.95-bookworm AS build
WORKDIR /src
# .dockerignore lets only the sources through.
COPY . .
RUN cargo build --release --locked --bin teamhand

FROM debian:bookworm-slim
# For the sandbox. docs/sandbox.md says what the container must allow.
RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap python3 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home --home-dir /teamhand teamhand
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/teamhand /usr/local/bin/
USER 10001
# Mount teamhand.toml here. The data folder is made beside it.
WORKDIR /teamhand
VOLUME /teamhand
EXPOSE 8787
ENTRYPOINT ["teamhand"]
CMD ["serve"]
