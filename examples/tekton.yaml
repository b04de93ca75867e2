apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: layerpatch
spec:
  params:
    - name: source
    - name: destination
    - name: patch
      default: torch
  workspaces:
    - name: dockerconfig
      description: Holds the config.json with the registries' credentials.
      optional: true
      readOnly: true
    - name: cache
      description: Keeps layer scans between runs. The pod needs fsGroup 65532 to write to it.
      optional: true
  results:
    - name: digest
  steps:
    - name: apply
      image: registry.example/tools/layerpatch
      env:
        - name: DOCKER_CONFIG
          value: $(workspaces.dockerconfig.path)
        - name: LAYERPATCH_CACHE_DIR
          value: $(workspaces.cache.path)
      # Arguments, and no script: Tekton would paste the parameters into one as shell text.
      command: [layerpatch]
      args:
        - apply
        - --patch=$(params.patch)
        - --digestfile=$(results.digest.path)
        - --
        - $(params.source)
        - $(params.destination)
