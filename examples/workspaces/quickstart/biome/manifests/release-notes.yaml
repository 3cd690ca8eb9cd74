# What an installed module ships. The organisation's manifest of the same slug shadows it.
apiVersion: bailiwick/v1
kind: WorkspaceManifest
extends: primary-agent-base@1.0.0
metadata: { slug: release-notes, version: 1.0.0, title: Release notes }
spec:
  agent: { slug: writer, role: writer, stage: draft }
