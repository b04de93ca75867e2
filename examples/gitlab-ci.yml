# .gitlab-ci.yml. Later jobs get the result as $PATCHED_IMAGE.
patch:
  image:
    name: registry.example/tools/layerpatch
    entrypoint: [""]
  variables:
    SOURCE: docker.io/pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
    LAYERPATCH_DEST_CREDS: $CI_REGISTRY_USER:$CI_REGISTRY_PASSWORD
    LAYERPATCH_CACHE_DIR: $CI_PROJECT_DIR/.layerpatch
  script:
    - image=$(layerpatch apply --report report.json "$SOURCE" "$CI_REGISTRY_IMAGE/pytorch:2.10.0")
    - echo "PATCHED_IMAGE=$image" > patched.env
  cache:
    key: layerpatch
    paths: [.layerpatch]
    when: always
  artifacts:
    when: always
    paths: [report.json]
    reports:
      dotenv: patched.env
