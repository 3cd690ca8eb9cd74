"""Runs seeded random git commands in a sandbox that denies `.env` and `keys/`, and the same in a twin that has no rules.

Each must come to what it does in the twin, or be refused with nothing changed. The denied files never change, and the
host's `git status` stays true. Prints how many commands did what.

Usage: git_walk.py FIRST_SEED SEEDS STEPS SANDBOX...
"""

import collections, os, random, re, shutil, subprocess, sys

# With one time for all commits, the same work gives the same hashes.
SETTINGS = """
export GIT_AUTHOR_DATE=@1700000000 GIT_COMMITTER_DATE=@1700000000 GIT_EDITOR=: GIT_CONFIG_GLOBAL=/dev/null
"""
START = """
git init -qb main --object-format=$HASH && git config user.name Test && git config user.email test@example.com
git config index.version $VERSION && git config gc.auto 0
commit() { git add -A && git commit -qm "$1" && git branch "$1"; }
mkdir src && echo one | tee a b >src/c && commit before
echo 1 | tee .env >src/.env && echo two >>a && commit added
echo 22 >.env && echo two >>b && commit edited
mkdir -p keys/deep only && echo 1 | tee keys/one keys/deep/two >only/.env && ln -s one keys/link && commit keyed
git switch -q --detach added && echo 3 >src/.env && chmod +x .env && echo d >d && commit side
echo 44 >.env && commit clashing
git switch -q --detach keyed && git rm -qr .env keys/deep && git mv src lib && commit removed
git switch -q --detach before && echo e >e && commit old
git switch -q main && [ -z "$STASHED" ] || { echo 5 | tee -a a >.env && git stash -q; }
"""
COMMITS = "before added edited keyed side clashing removed old main HEAD~ HEAD~2".split()
MOVES = """switch {0}; checkout --detach {0}; checkout -f {0}; reset --hard {0}; reset --soft {0}; reset {0}
diff --cached --quiet && git reset --keep {0}
rebase {0}; rebase {0}; rebase --apply {0}; rebase --autostash {0}; rebase -f --root; pull --rebase . {0}; merge {0}
merge --squash {0}; cherry-pick {0}; revert {0}; checkout {0} -- .; restore -SW --source={0} ."""
CHORES = """add -A; commit -am work; commit -m staged; commit -a --amend -m again; stash; stash -u
stash pop; reset; reset --hard; restore --staged .; checkout .; clean -fd; status; diff --exit-code
diff --cached --quiet && git commit -m part ."""
ESCAPES = "rebase --abort; rebase --skip; rebase --continue; merge --abort; cherry-pick --abort; revert --abort"
# All that may be refused: to unstage a denied file, to stash a change to one, and to add one that is in conflict.
REFUSALS = r"""(?x) git\ (reset|restore\ --staged) .* could\ not\ close | git\ stash\ pop .* \.env
    | git\ (stash|add|commit|rebase\ --autostash) .* Permission\ denied"""
STATE = """
git show-ref --head HEAD stash; cat .git/HEAD; git ls-files -sv; ls .git | grep -E 'rebase|MERGE_HEAD|T_HEAD|K_HEAD'
find . -name .git -prune -o -name keys -prune -o ! -name .env -type f -exec cksum {} + | sort
"""
DENIED = r"find . -name .git -prune -o \( -name .env -o -path '*/keys*' \) -printf '%p %i %m %s %C@\n' | sort"
# The second status is from an index that has the same entries, and notes nothing of any file.
TRUTH = """
git fsck --no-dangling 2>&1 | grep -i index; git --no-optional-locks status --porcelain; echo ==
git ls-files -s | GIT_INDEX_FILE=../blank git update-index --index-info; GIT_INDEX_FILE=../blank git status --porcelain
rm -f ../blank
"""


class Shell:
    def __init__(self, *words):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
        self.process.stdin.write(SETTINGS)

    def run(self, folder, script):
        """Whether the script succeeded, and what it printed."""
        print(f'(cd {folder}; {script}\n) </dev/null 2>&1; echo "\n@ $?"', file=self.process.stdin, flush=True)
        lines = []
        while not (line := self.process.stdout.readline()).startswith("@ "):
            assert line, "the shell has ended"
            lines.append(line)
        return line == "@ 0\n", "".join(lines).strip()


def choose(commands):
    return "git " + random.choice(commands.replace("\n", ";").split(";")).strip().format(random.choice(COMMITS))


def next_command(state):
    if ("rebase" in state or "_HEAD" in state) and random.random() < 0.6:
        return choose(ESCAPES)
    edit = f"echo {random.randrange(1000)} >>{random.choice('abf')}"
    return random.choices([choose(MOVES), choose(CHORES), edit], [5, 4, 2])[0]


def walk(seed, steps, tally):
    random.seed(seed)
    real, twin, log = f"real{seed}", f"twin{seed}", []
    os.mkdir(real)
    formats = f"HASH={'sha256' if seed % 3 == 2 else 'sha1'} VERSION={4 if seed % 2 else 2} STASHED={seed % 5 == 4 or ''}"
    assert host.run(real, f"set -e; {formats}; {START} cp -a . ../{twin}; git -C ../{twin} status")[0]
    if seed % 4 >= 2:
        host.run(real, "echo EDITED | tee .env >keys/one")
    denied, state = host.run(real, DENIED), host.run(real, STATE)[1]
    for _ in range(steps):
        command, before = next_command(state), state
        succeeded, said = inside.run(real, command)
        state = host.run(real, STATE)[1]
        log.append(f"$ {command}\n{said}")
        story = f"seed {seed}\n" + "\n".join(log[-8:])
        assert host.run(real, DENIED) == denied, story
        status, truth = map(str.strip, host.run(real, TRUTH)[1].split("=="))
        assert status == truth, f"{story}\n{status}\n---\n{truth}"
        if not succeeded and state == before and re.match(REFUSALS, f"{command}\n{said}", re.S):
            tally["refused"] += 1
            continue
        expected, expected_state = host.run(twin, command), host.run(twin, STATE)[1]
        assert (succeeded, state) == (expected[0], expected_state), f"{story}\n{state}\n---\n{expected}\n{expected_state}"
        tally["changed a denied entry" if entries(state) != entries(before) else "other"] += 1
    for folder in [real, twin]:
        shutil.rmtree(folder)


def entries(state):
    return [line for line in state.splitlines() if line.endswith(".env") or "keys/" in line]


first, seeds, steps = map(int, sys.argv[1:4])
host, inside, tally = Shell("sh"), Shell(*sys.argv[4:], "sh"), collections.Counter()
for seed in range(first, first + seeds):
    walk(seed, steps, tally)
for outcome, count in sorted((+tally).items()):
    print(count, outcome)
