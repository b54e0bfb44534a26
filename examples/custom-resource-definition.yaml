# A kind of your own. examples/custom-resource.yaml is an object of it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: boats.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Boat, plural: boats, shortNames: [bt], categories: [fleet]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.crew, statusReplicasPath: .status.crew}
      selectableFields:
        - jsonPath: .spec.rig
      additionalPrinterColumns:
        - {name: Rig, type: string, jsonPath: .spec.rig}
        - {name: Crew, type: integer, jsonPath: .spec.crew}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [rig]
              properties:
                rig: {type: string, enum: [oars, sloop, ketch], description: What drives the boat.}
                crew: {type: integer, minimum: 0, maximum: 8, default: 1}
            status:
              type: object
              properties:
                crew: {type: integer}
