apiVersion: bailiwick/v1
kind: WorkspaceManifest
extends: writing@^1
metadata:
  slug: weekly-letter
  version: 2.0.0
  description: One issue of the letter.
spec:
  inputs:
    language: { type: string, enum: [en, pt], default: pt }
    issue: { type: number, required: true, minimum: 1 }
  agent: { slug: writer, role: copywriter, stage: draft, deliverableSpecRef: letter@1.0.0 }
  seedFiles:
    - { slot: deliverables, path: letter.md, template: letter, vars: { issue: "${input.issue}" } }
