FROM rust:1.95-bookworm AS build
WORKDIR /src
# .dockerignore lets only the sources through.
COPY . .
RUN cargo build --profile dist --locked --bin teamhand

FROM debian:bookworm-slim
# bubblewrap and Python are for the sandbox. Debian withdraws superseded versions, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /teamhand teamhand \
    && install -d -o teamhand -g teamhand /teamhand \
    && install -d -o teamhand -g teamhand -m 700 /teamhand/data
COPY --from=build /src/target/dist/teamhand /usr/local/bin/
USER 10001:10001
# Mount teamhand.toml here, or name another file in TEAMHAND_CONFIG.
WORKDIR /teamhand
VOLUME /teamhand/data
EXPOSE 8787
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["teamhand", "health"]
ENTRYPOINT ["teamhand"]
CMD ["serve"]
