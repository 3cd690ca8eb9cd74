apiVersion: bailiwick/v1
kind: WorkspaceManifest
metadata: { slug: triage, version: 1.0.0 }
spec:
  inputs:
    customer: { type: string, required: true }
  mounts:
    references: true # The host fills this with the customer's tickets.
    deliverables: true
