FROM python:3.11.15-trixie AS build
COPY . /source
RUN python -m venv /opt/streamagg && /opt/streamagg/bin/pip install --no-cache-dir /source

FROM python:3.11.15-slim-trixie
COPY --from=build /opt/streamagg /opt/streamagg
ENV PATH=/opt/streamagg/bin:$PATH
# This is `nobody`. Kubernetes' runAsNonRoot accepts only a number.
USER 65534:65534
EXPOSE 6066
ENTRYPOINT ["streamagg"]
CMD ["--help"]
