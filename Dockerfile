FROM golang:1.26-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends librocksdb-dev
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN scripts/with-go scripts/package install /opt/tierq

# A cluster needs the command WAITAOF, which Debian 13's Redis has and Debian 12's lacks.
FROM debian:trixie-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl redis-server && rm -rf /var/lib/apt/lists/*
RUN groupadd --gid 9324 tierq && useradd --uid 9324 --gid 9324 --no-create-home --shell /usr/sbin/nologin tierq
RUN install -d -o tierq -g tierq -m 700 /data
COPY --from=build /opt/tierq /usr/local
USER 9324:9324
# Beyond loopback, tierq refuses to start without a credential.
ENV TIERQ_DATA_DIR=/data TIERQ_LISTEN=0.0.0.0:9324
VOLUME /data
EXPOSE 9324
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:9324/readyz"]
ENTRYPOINT ["tierq"]
CMD ["serve"]
