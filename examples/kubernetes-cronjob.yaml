# A nightly mirror in four shards, for Kubernetes 1.29 or later. It needs:
#
#   kubectl create configmap layerpatch-mirror --from-file=mirror.yaml
#   kubectl create secret docker-registry layerpatch-logins --from-file=.dockerconfigjson=auth.json
#
# Add a --from-file for each diff or patch set that mirror.yaml names.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: layerpatch-mirror
spec:
  schedule: "43 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      completionMode: Indexed # which sets JOB_COMPLETION_INDEX
      completions: 4 # the same as --shard
      parallelism: 4
      backoffLimitPerIndex: 2 # so that a failing shard does not end the others
      podFailurePolicy:
        rules:
          # Another try mends neither a wrong config nor a conflict.
          - action: FailIndex
            onExitCodes:
              operator: In
              values: [2, 3]
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: mirror
              image: registry.example/tools/layerpatch
              args: [mirror, /config/mirror.yaml, --shard=4, --authfile=/logins/.dockerconfigjson, --log-format=json]
              resources:
                requests:
                  cpu: "2"
                  memory: 1Gi
                  ephemeral-storage: 5Gi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: config, mountPath: /config, readOnly: true}
                - {name: logins, mountPath: /logins, readOnly: true}
                - {name: scans, mountPath: /tmp}
          volumes:
            - name: config
              configMap:
                name: layerpatch-mirror
            - name: logins
              secret:
                secretName: layerpatch-logins
            - name: scans
              emptyDir: {}
