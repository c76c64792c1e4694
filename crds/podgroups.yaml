# Compatible with the PodGroup of kubernetes-sigs/scheduler-plugins: a cluster that has that CRD needs no other.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [pg, pgs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A gang: pods that start together or not at all. A pod in the same namespace joins it
            with the label scheduling.x-k8s.io/pod-group.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What the gang needs before any member is bound.
              type: object
              properties:
                minMember:
                  description: How many members must fit at once.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: The least that the whole gang needs, by resource name.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf:
                      - type: integer
                      - type: string
                    minimum: 0
                    pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                scheduleTimeoutSeconds:
                  description: How long placed members wait for the rest. Absent or 0 means the scheduler's default.
                  type: integer
                  format: int32
                  minimum: 0
            status:
              description: What the scheduler last saw of the gang.
              type: object
              properties:
                phase:
                  description: Pending, Scheduling, Running, Finished, Failed or Unknown.
                  type: string
                occupiedBy:
                  description: The owners of the gang's pods, as comma-separated namespace/name.
                  type: string
                running:
                  description: Members that are running.
                  type: integer
                  format: int32
                succeeded:
                  description: Members that have succeeded.
                  type: integer
                  format: int32
                failed:
                  description: Members that have failed.
                  type: integer
                  format: int32
                scheduleStartTime:
                  description: When scheduling of the gang began.
                  type: string
                  format: date-time
