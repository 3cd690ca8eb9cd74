apiVersion: bailiwick/v1
kind: WorkspaceManifest
metadata:
  slug: primary-agent-base
  version: 1.0.0
  description: An agent that reads what it is given and writes deliverables.
spec:
  mounts:
    inputs: { mode: read-only }
    references: { mode: read-only }
    uploads: { mode: read-only }
    deliverables: { mode: read-write }
