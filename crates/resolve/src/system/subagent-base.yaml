apiVersion: bailiwick/v1
kind: WorkspaceManifest
metadata:
  slug: subagent-base
  version: 1.0.0
  description: An agent that another delegates to. It sees no uploads.
spec:
  mounts:
    inputs: { mode: read-only }
    references: { mode: read-only }
    deliverables: { mode: read-write }
