FROM python:3.13-slim-trixie AS build
RUN python -m venv /opt/oddsmith
WORKDIR /src
COPY requirements/base.txt requirements/
RUN /opt/oddsmith/bin/pip install --no-cache-dir --no-deps -r requirements/base.txt
COPY pyproject.toml README.md ./
COPY app app
COPY client client
COPY models models
COPY migrations migrations
RUN /opt/oddsmith/bin/pip install --no-cache-dir --no-deps .

FROM python:3.13-slim-trixie
COPY --from=build /opt/oddsmith /opt/oddsmith
COPY scripts/container-entrypoint /usr/local/bin/
ENV PATH=/opt/oddsmith/bin:$PATH \
    ODDSMITH_DATA_DIR=/data
RUN NUMBA_CACHE_DIR=/opt/kernels container-entrypoint compile \
    && chmod -R a+rX /opt/kernels \
    && useradd --uid 10001 --no-create-home oddsmith \
    && install -d -o oddsmith /data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=120s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["container-entrypoint"]
CMD ["serve", "--host", "0.0.0.0"]
