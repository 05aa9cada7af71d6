ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}

# The lock brings patchelf too.
COPY requirements.lock /opt/wheelmend/
RUN python3 -m venv /opt/wheelmend \
    && /opt/wheelmend/bin/pip install --no-cache-dir --disable-pip-version-check \
        --no-deps --require-hashes --only-binary :all: -r /opt/wheelmend/requirements.lock

# Pure Python, so a path entry installs it with no build backend to pin.
COPY src /opt/wheelmend/src
RUN for site in /opt/wheelmend/lib/python3.*/site-packages; do \
        echo /opt/wheelmend/src > "$site/wheelmend.pth"; \
    done \
    && /opt/wheelmend/bin/python -m compileall -q /opt/wheelmend/src
ENV PATH=/opt/wheelmend/bin:$PATH

# No shell, which would drop variables such as INPUT_DRY-RUN and hold back signals.
# -I keeps the caller's workspace, the working directory, off the import path.
# No USER either: GitHub's workspace and command files are for root.
ENTRYPOINT ["/opt/wheelmend/bin/python", "-I", "-m", "wheelmend.github"]
