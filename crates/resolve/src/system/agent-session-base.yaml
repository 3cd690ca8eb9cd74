apiVersion: bailiwick/v1
kind: WorkspaceManifest
metadata:
  slug: agent-session-base
  version: 1.0.0
  description: An agent in a conversation with a person.
spec:
  mounts:
    inputs: { mode: read-only }
    references: { mode: read-only }
    uploads: { mode: read-only }
    deliverables: { mode: read-write }
