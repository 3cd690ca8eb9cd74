apiVersion: bailiwick/v1
kind: WorkspaceManifest
metadata:
  slug: reviewer-base
  version: 1.0.0
  description: An agent that reads everything and changes nothing.
spec:
  mounts:
    inputs: { mode: read-only }
    references: { mode: read-only }
    repos: { mode: read-only }
    deliverable-specs: { mode: read-only }
    deliverables: { mode: read-only }
