buildah() { command buildah --storage-driver overlay --root "$PWD/root" --runroot "$PWD/run" "$@"; }
container=$(buildah from --quiet --tls-verify=false "docker://$SRC")
buildah run --isolation chroot --volume "$(realpath "$(command -v uv)"):/tmp/uv:ro" --volume "$PWD/wheels:/tmp/wheels:ro" "$container" \
	sh -c '/tmp/uv pip install --quiet --no-cache --no-index --python /opt/conda/bin/python /tmp/wheels/*.whl'
buildah commit --quiet "$container" patched
buildah push --quiet --tls-verify=false patched "docker://$DST"
