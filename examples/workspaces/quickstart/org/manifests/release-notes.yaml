# The organisation's own version: the same job, with its style guide mounted.
apiVersion: bailiwick/v1
kind: WorkspaceManifest
extends: primary-agent-base@1.0.0
metadata: { slug: release-notes, version: 1.0.0, title: Release notes in the house style }
spec:
  agent: { slug: writer, role: writer, stage: draft }
  mounts:
    references: { mode: read-only, kbSpaces: [style] }
    deliverables: { mode: read-write }
