# Every field of the format, in about 3 KB. The parse benchmark reads this file too.
apiVersion: bailiwick/v1
kind: WorkspaceManifest
metadata:
  slug: release-review
  version: 1.2.0
  title: Release review
  description: >-
    Reads a release branch beside the runbooks, and writes down what could go wrong for a customer
    and what has to be watched during the first hour.
  surfaceCompat: [workflow, agent-session]
  display:
    icon: magnifier
    group: Engineering
spec:
  inputs:
    repo:
      type: string
      required: true
      description: The repository that holds the release.
    branch:
      type: string
      default: main
      minLength: 1
      maxLength: 200
      description: The branch to review.
    tone:
      type: string
      default: plain
      enum: [plain, strict]
      description: How hard the review is on small things.
    spaces:
      type: string[]
      default: [runbooks, architecture]
      description: The knowledge spaces to mount.
    port:
      type: number
      default: 4100
      minimum: 1024
      maximum: 65535
  mounts:
    inputs: true
    uploads:
      mode: read-only
    references:
      kbSpaces: ${input.spaces}
      externalProjects:
        - https://git.example/platform/contracts.git
    repos:
      mode: read-write
      work:
        - url: ${input.repo}
          ref: ${input.branch}
          role: primary
    deliverable-specs: true
    deliverables:
      mode: read-write
  agent:
    slug: reviewer
    role: engineer
    stage: review
    deliverableSpecRef: review-report@1.0.0
    defaultModel: max
    subAgents:
      - slug: test-reader
        alias: tests
        defaultModel: fast
  seedFiles:
    - slot: deliverables
      path: review.md
      template: review-skeleton
      vars:
        tone: ${input.tone}
        branch: ${input.branch}
    - slot: deliverables
      path: notes/open-questions.md
      content: |
        # Open questions

        Write here what the code did not answer.
  env:
    - name: REVIEW_TONE
      value: ${input.tone}
    - name: TRACKER_AUTH
      value: Bearer ${credential.TRACKER_TOKEN}
    - name: LOG_LEVEL
      value: warn
  skills:
    - slug: read-diffs
      version: ^1
    - slug: house-style
  credentials:
    - name: TRACKER_TOKEN
      kind: api-key
      required: true
  permissions:
    tools:
      allow: [read, write, exec, web]
      deny: [delegate]
  persistence:
    paths:
      - .cache/build
  toolSelection:
    - kind: tool
      providerKind: mcp
      resourceId: tracker
      toolName: search
  outputSurface:
    kind: web
    port: ${input.port}
    healthPath: /ready
    autoOpen: false
  policy:
    fs:
      deny: [".env"]
    network:
      allow: [tracker.example]
    proc:
      allow: ["git *"]
      deny: ["git push --force*"]
