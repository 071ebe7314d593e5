# Eight pods fuzz for a day, and share a bucket. Change the image and the bucket, and then:
#   kubectl create secret generic wayfuzz-store --from-env-file=FILE   # with the AWS_ variables
#   kubectl apply -f job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: wayfuzz
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  podFailurePolicy:
    rules:
      # An evicted pod has synced, and its successor takes over from the bucket.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      # The entry point exits with 143 after SIGTERM, so a pod that is deleted by hand is replaced in the same way.
      - action: Ignore
        onExitCodes:
          operator: In
          values: [143]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 10
      automountServiceAccountToken: false
      containers:
        - name: wayfuzz
          image: my-fuzz-target:1
          args: [--sync, s3://my-bucket/my-target, --time, "86400", -j, "2", --, /target]
          envFrom:
            - secretRef:
                name: wayfuzz-store
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
          volumeMounts:
            - name: work
              mountPath: /work
      volumes:
        - name: work
          emptyDir: {}
