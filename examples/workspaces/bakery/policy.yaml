# Holds for every agent of every workspace, whatever their own files say.
proc:
  deny: ["git push --force*", "sudo *"]
tools:
  escalate: ["place-order"]
