FROM python:3.12 AS build
COPY . /source
RUN python -m venv /opt/streamagg && /opt/streamagg/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
COPY --from=build /opt/streamagg /opt/streamagg
ENV PATH=/opt/streamagg/bin:$PATH
USER nobody
ENTRYPOINT ["streamagg"]
