# The image for rayjob.yaml and rayservice.yaml. From the root of the checkout:
#   docker build -f deploy/Dockerfile -t raywe:0.1.0 .
FROM rayproject/ray:2.61.0-py311-cpu
WORKDIR /home/ray/raywe
COPY --chown=ray constraints.txt ./
RUN pip install --no-cache-dir -c constraints.txt --index-url https://download.pytorch.org/whl/cpu --no-deps torch
COPY --chown=ray pyproject.toml README.md ./
COPY --chown=ray raywe raywe
COPY --chown=ray jobs jobs
RUN pip install --no-cache-dir -c constraints.txt ".[cpu,s3]"
ENV RAY_USAGE_STATS_ENABLED=0
