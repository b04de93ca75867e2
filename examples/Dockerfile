# Patch while building. layerpatch is mounted for one step, and is not in the result.
ARG LAYERPATCH=registry.example/tools/layerpatch
ARG BASE=docker.io/pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime

FROM ${LAYERPATCH} AS layerpatch

FROM ${BASE}
# Put this after the last step that installs Python packages.
RUN --mount=type=bind,from=layerpatch,source=/usr/local/bin,target=/mnt \
    /mnt/layerpatch apply dir:/
