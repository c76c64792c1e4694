# Four workers that start together or not at all: kubectl apply -f examples/gang-job.yaml
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: train
spec:
  minMember: 4 # The Job's parallelism.
  scheduleTimeoutSeconds: 60
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  # A pod that is preempted, or released after a failed start, is replaced without failing the Job.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: train
    spec:
      schedulerName: phalanx
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.36
          command: [sleep, "60"]
          resources:
            requests:
              cpu: "1"
