buildah() { command buildah --storage-driver overlay --root "$PWD/root" --runroot "$PWD/run" "$@"; }
container=$(buildah from --quiet --tls-verify=false "docker://$SRC")
trap 'buildah umount "$container"' EXIT
edit "$(buildah mount "$container")"
buildah commit --quiet "$container" patched
buildah push --quiet --tls-verify=false patched "docker://$DST"
