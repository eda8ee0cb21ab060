# Both images, from the root of the repository:
#
#   docker build -f images/Dockerfile --target howdah -t howdah:0.2.0 .
#   docker build -f images/Dockerfile --target howdah-java -t howdah-java:0.2.0 .
#
# They are built from source. To use what you have built already, add either or both of:
#
#   --build-context binary=FOLDER    holds `howdah`, linked against glibc 2.36 or older
#   --build-context hadoop=FOLDER    holds `hadoop`, a HADOOP_HOME, as e2e/compat/target does

FROM rust:1.95-bookworm AS binary
RUN apt-get update && apt-get install --yes --no-install-recommends libclang-dev libkrb5-dev
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --profile dist --locked --features kerberos && cp target/dist/howdah /howdah

FROM maven:3-eclipse-temurin-17 AS hadoop
COPY e2e/compat /source
RUN --mount=type=cache,target=/root/.m2 \
    mvn --batch-mode --quiet --file /source --projects client package && mv /source/target/hadoop /hadoop

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libgssapi-krb5-2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 9000 --user-group --create-home howdah

FROM base AS howdah
COPY --link --from=binary --chmod=755 /howdah /usr/local/bin/howdah
USER 9000:9000
CMD ["howdah"]

FROM base AS howdah-java
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps python3 \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /usr/lib/jvm/java-17-openjdk-* /opt/java
# Each YARN application runs under one of these uids, and Java needs a name for it.
RUN seq 20000 20999 | sed 's|.*|job&:x:&:&::/nonexistent:/usr/sbin/nologin|' >>/etc/passwd \
    && seq 20000 20999 | sed 's|.*|job&:x:&:|' >>/etc/group
COPY --from=hadoop /hadoop /opt/hadoop
COPY --link --from=binary --chmod=755 /howdah /usr/local/bin/howdah
ENV JAVA_HOME=/opt/java \
    HADOOP_HOME=/opt/hadoop \
    HADOOP_CONF_DIR=/etc/hadoop/conf \
    PATH=/opt/hadoop/bin:$PATH \
    LANG=C.UTF-8
USER 9000:9000
WORKDIR /home/howdah
CMD ["howdah"]
