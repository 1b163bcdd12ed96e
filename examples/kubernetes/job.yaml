# A hunt in four pods. The image holds the project, its test dependencies and flakelab. Once the Job is complete, run
# `flakelab merge /reports` wherever the volume is mounted.
apiVersion: batch/v1
kind: Job
metadata:
  name: flakelab-hunt
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: hunt
          image: your-test-image
          env:
            - name: FLAKELAB_SHARDS # The same as `completions`.
              value: "4"
          command:
            - sh
            - -c
            # Statuses 1 and 4 are results for the merge to judge, and no reason to run the pod again.
            - |
              flakelab hunt --json >"/reports/$JOB_COMPLETION_INDEX.json"
              case $? in 0 | 1 | 4) ;; *) exit 1 ;; esac
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "2" }
          volumeMounts:
            - { name: reports, mountPath: /reports }
      volumes:
        - name: reports
          persistentVolumeClaim:
            claimName: flakelab-reports # With the access mode ReadWriteMany.
