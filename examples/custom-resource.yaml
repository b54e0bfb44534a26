# Apply examples/custom-resource-definition.yaml first.
apiVersion: example.com/v1
kind: Boat
metadata:
  name: heron
spec:
  rig: oars
