apiVersion: bailiwick/v1
kind: WorkspaceManifest
extends: primary-agent-base@1.0.0
metadata:
  slug: writing
  version: 1.0.0
  description: The base for any job that writes in the bakery's voice.
spec:
  inputs:
    language: { type: string, enum: [en, pt], default: en }
  mounts:
    references: { kbSpaces: [brand] }
  skills:
    - { slug: house-style, version: ^1 }
  env:
    - { name: COPY_LANGUAGE, value: "${input.language}" }
