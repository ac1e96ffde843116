# From the project's root: docker build -f docker/Dockerfile -t rerunwatch .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY docker/requirements.txt ./
RUN python -m venv --without-pip /opt/rerunwatch
RUN python -m pip --python /opt/rerunwatch install --no-cache-dir --no-deps --only-binary :all: -r requirements.txt
COPY pyproject.toml README.md ./
COPY core core
COPY daemon daemon
RUN python -m pip --python /opt/rerunwatch install --no-cache-dir --no-deps .
# Such as --build-arg EXTRAS=s3,archive. What only an extra needs is not pinned.
ARG EXTRAS=
RUN test -z "$EXTRAS" || python -m pip --python /opt/rerunwatch install --no-cache-dir -c requirements.txt ".[$EXTRAS]"

FROM python:3.11-slim-bookworm
# The private servers, for a container that is given no URLs, and fonts for evidence.
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-noto-core mosquitto redis-server tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-log-init rerunwatch \
    && install -d -o rerunwatch /data /spots
COPY --from=build /opt/rerunwatch /opt/rerunwatch
ENV PATH=/opt/rerunwatch/bin:$PATH RERUNWATCH_DATA_DIR=/data RERUNWATCH_HTTP=127.0.0.1:9753
USER 10001
VOLUME /data
HEALTHCHECK --interval=15s --timeout=10s --start-period=2m \
    CMD ["python", "-I", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9753); c.request('GET', '/-/healthy'); assert c.getresponse().status == 200"]
ENTRYPOINT ["rerunwatch"]
CMD ["watch"]
