ARG BASE=python:3.11-slim
FROM $BASE

COPY . /tmp/source
RUN python3 -m venv /opt/optiplay \
    && /opt/optiplay/bin/pip install --no-cache-dir -c /tmp/source/constraints.txt /tmp/source \
    && rm -r /tmp/source \
    && useradd --uid 1000 --no-create-home optiplay \
    && install -d -o optiplay /data

ENV PATH=/opt/optiplay/bin:$PATH
USER optiplay
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["optiplay", "serve", "--host", "0.0.0.0", "--data-dir", "/data"]
