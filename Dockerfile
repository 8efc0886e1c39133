FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked \
    && strip -o /partida target/release/partida \
    && mkdir /data

# The C library and the CA certificates, with no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /partida /usr/local/bin/partida
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
# Without authentication Partida listens on loopback only, which nothing outside a container can reach.
ENV AUTH_ENABLED=true SERVER_ADDRESS=:3002 DATA_DIR=/data
EXPOSE 3002
ENTRYPOINT ["partida"]
CMD ["serve"]
