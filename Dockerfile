# Untested: no image has been built from this file. See docs/deployment.md.

FROM rust:1.95-bookworm AS build
ARG BINARY=onefold
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --bin "$BINARY" && cp "target/dist/$BINARY" /application

FROM debian:bookworm-slim
# The certificates are for S3, an identity provider and remote services.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group onefold \
    && install --directory --owner onefold --group onefold --mode 700 /data
COPY --from=build /application /usr/local/bin/onefold
USER 10001:10001
ENV ONEFOLD_DATA_DIR=/data ONEFOLD_LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["onefold"]
CMD ["serve"]
