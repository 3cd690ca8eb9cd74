//! How one command meets a rule.

use bailiwick_policy::{Decision, escape_word};
use serde_json::json;

use crate::{check, layer, policy};

/// Checks a table against a policy that allows all but `deny`.
#[track_caller]
fn with_deny(deny: &[&str], table: &str) {
    let policy = policy(json!({"proc": {"allow": "*", "deny": deny}}));
    check(table, |line| policy.shell(line));
}

#[test]
fn a_grant_matches_word_for_word() {
    let policy = policy(json!({"proc": {"allow": [
        "cargo test", "npm run lint*", "make * all", "./scripts/* *", "say 'a b' \"*\"", "~/bin/tool *", "git log *"
    ]}}));
    check(
        r#"allow cargo test
        allow /usr/local/bin/cargo "test"
        deny /opt/cargo test
        deny /usr/bin/../../tmp/cargo test
        deny cargo -q test
        deny cargo test $X
        allow npm run lint
        allow npm run "lint:$X" -- a b
        deny npm run $X
        allow make "$dir" all
        deny make $dir all
        deny make a b all
        allow ./scripts/a/b.sh x
        deny ./scripts/../evil
        allow say "a b" \*
        deny say "a b" c
        allow ~/bin/tool
        allow /h/bin/tool x
        deny git -C x log"#,
        |line| policy.shell(line),
    );
}

#[test]
fn a_forced_push_is_stopped_in_every_spelling() {
    with_deny(
        &["git push --force*"],
        r#"deny git push -uf origin
        deny git push --forc
        deny git push --force-with-lease=main:abc
        deny git push --mirror
        deny git push origin -- +main
        deny git push origin "+$branch"
        deny git --git-dir=a --no-pager -C b push -f
        deny git --unheard-of value push -f
        deny git --unheard-of push -f
        deny git push --unheard-of -- -f
        deny git push -o -- -f
        deny git -C "$dir" push "$remote" --force
        deny /usr/lib/git-core/git-push -f
        deny ./git push -f
        allow git push -o -f
        allow git push -oforce origin
        allow git push --follow-tags
        allow git push origin -- --force
        allow git --no-pager stash push --force
        allow git -C push fetch --force
        allow git -C "$dir" status
        allow git push origin "feature/$name"
        allow git push --repo="$r"
        allow git commit -m"$x" $files
        escalate git push origin "$branch"
        escalate git push origin feature/$name
        escalate git push "--f$x"
        escalate git push -u$x
        escalate git -C $dir status
        escalate git "$@"
        escalate git -c alias.p='push -f' p"#,
    );
}

#[test]
fn options_match_split_clustered_and_by_synonym() {
    with_deny(
        &[
            "rm -rf *",
            "git branch -D",
            "git clean -fd*",
            "git commit --no-verify",
            "chmod -R 777",
            "kill -9",
            "tool -xy",
        ],
        r#"deny rm -Rf a
        deny rm a --rec -v --for
        allow rm -r a
        allow rm -f -- -r
        allow rm "$f.bak" "out/$f" ./*
        escalate rm "$f"
        escalate rm -r $f
        deny git branch --delete -f a
        deny git branch -D a
        allow git branch -d a
        deny git clean -xdf
        allow git clean -nd
        deny git commit -anm x
        allow git commit -m -n
        allow git commit -am "$MSG"
        allow git commit -m "-n: $MSG"
        escalate git commit -m $MSG
        deny chmod 777 --recursive a
        allow chmod -R 755 a
        deny kill -KILL 1
        allow kill -19 1
        deny tool a -y -zx
        allow tool -x"#,
    );
}

#[test]
fn plain_words_must_come_first() {
    with_deny(
        &[
            "cargo publish",
            "npm install *",
            "kubectl delete namespace",
            "pip install",
            "aws * delete-*",
            "mytool run",
            "rm -rf ~",
        ],
        r#"deny cargo +nightly -q publish --dry-run
        deny cargo --config a=b publish
        allow cargo test publish
        allow cargo -q test publish
        deny npm --prefix a i left-pad
        allow npm run install
        deny kubectl -n a delete --context b namespace c
        allow kubectl delete -n namespace pod a
        deny pip3 -q install a
        deny aws --profile p s3api delete-bucket
        allow aws s3api list-buckets
        deny mytool -v run
        deny mytool -v x run
        allow mytool x run
        allow mytool --level=1 x run
        deny rm -fr /h
        allow rm -fr a"#,
    );
}

#[test]
fn a_rule_can_name_an_option_with_its_value() {
    with_deny(
        &[
            "curl -X DELETE",
            "deploy --env prod*",
            "find -delete",
            "terraform apply -auto-approve",
            "git checkout -- *",
        ],
        r#"deny curl -sXDELETE a
        deny curl a --request=DELETE
        allow curl -X GET DELETE
        escalate curl -X "$method" a
        deny deploy app --env=production
        deny deploy --env prod
        allow deploy --env staging
        deny find . -name a -delete
        allow find . -depth -ls -name -delete
        deny terraform -chdir=a apply --auto-approve
        allow terraform apply
        deny git checkout -- a
        allow git checkout main"#,
    );
}

#[test]
fn operands_and_subcommands_hold_in_their_usual_spellings() {
    with_deny(
        &[
            "rm -rf .git",
            "make deploy",
            "docker rm",
            "dd of=/dev/*",
            "kubectl delete namespace",
            "git push:*",
        ],
        "deny rm -rf a ./.git/
        allow rm -rf .github
        deny make ENV=prod deploy
        deny docker container rm a
        allow docker image rm a
        deny dd if=a of=/dev/sda
        deny kubectl delete ns a
        deny git push origin",
    );
}

#[test]
fn what_a_runner_starts_faces_the_restrictions_but_needs_no_grant() {
    let allow = ["git *", "npx *", "npm *", "uv *", "python3 *"];
    let policy =
        policy(json!({"proc": {"allow": allow, "deny": ["rm -rf *", "git push --force*", "pip install"]}}));
    check(
        "deny npx -c 'rm -rf a'
        deny npm exec -- rm -rf a
        deny uv run rm -rf a
        deny python3 -m pip install a
        deny git rebase --exec 'make && rm -rf a' main
        deny git bisect run rm -rf a
        deny git submodule foreach --recursive git push -f
        deny git -c core.sshCommand='rm -rf a' fetch
        deny git rebase -x make main; make
        allow git rebase -x 'make test' main
        allow git -c core.pager=cat log
        allow npx eslint -c 'a (b).json'
        allow python3 -m pytest $files & disown",
        |line| policy.shell(line),
    );
}

#[test]
fn restrictions_reach_what_needs_no_grant() {
    with_deny(
        &["cd /", "timeout *", "time", "SECRET=*", "f", "docker *", "!docker ps"],
        "deny cd /
        allow cd a
        deny timeout 1 ls
        deny time ls
        deny SECRET=a/b ls
        deny f() { :; }; f
        allow docker ps
        deny docker ps -a
        deny setsid -f docker run",
    );
}

#[test]
fn the_exec_gate_reads_no_shell_text() {
    let policy = policy(json!({"proc": {"allow": "git *", "deny": ["git push --force*", "nohup *"]}}));
    let start = |words: &[&str]| policy.start(words).map(|verdict| verdict.decision());
    assert_eq!(start(&["sh", "-c", "curl x"]), None);
    assert_eq!(start(&["env", "A=1", "curl"]), None);
    assert_eq!(start(&["git", "status"]), Some(Decision::Allow));
    for refused in
        [&["git", "push", "-f"][..], &["sh", "a.sh"], &["env"], &["./env", "git"], &["nohup", "git"], &[]]
    {
        assert_eq!(start(refused), Some(Decision::Deny), "{refused:?}");
    }
    assert!(
        policy.descendant(&["ssh", "a"]).is_allowed()
            && !policy.descendant(&["git", "push", "-f"]).is_allowed()
    );
    assert!(
        policy.restricts_commands() && !crate::policy(json!({"proc": {"allow": "*"}})).restricts_commands()
    );
}

#[test]
fn a_suggested_or_escaped_rule_grants_just_that_command() {
    let words = ["my tool", "it's", "*", "", "~", "!a", "$x"];
    let suggestion = policy(json!({})).argv(&words).suggestion().unwrap();
    assert_eq!(suggestion, words.map(escape_word).join(" "));
    let granted = policy(json!({"proc": {"allow": suggestion}}));
    assert!(granted.argv(&words).is_allowed() && granted.shell(&suggestion).is_allowed());
    assert!(!granted.argv(&["my tool", "it's", "x", "", "~", "!a", "$x"]).is_allowed());
}

#[test]
fn tools_are_callable_unless_a_list_is_given() {
    let base = policy(json!({"tools": {"deny": ["*.delete", "admin"], "escalate": "deploy.{run,roll*}"}}));
    check(
        "allow a.b \n deny a.b.delete \n deny admin.reset \n allow administer \n escalate deploy.rollback",
        |name| base.tool(name),
    );
    let listed =
        base.narrow(layer(json!({"tools": {"allow": ["github.*", "!github.merge", "time"]}}))).unwrap();
    check("allow github.pr.open \n deny github.merge \n deny github \n deny time.now", |name| {
        listed.tool(name)
    });
}

#[test]
fn a_runner_is_followed_past_its_options() {
    with_deny(
        &["rm -rf *", "git push --force*", "pip install *", "prisma migrate reset", "./deploy.sh"],
        r#"deny pnpm --filter web -r exec rm -rf dist
        deny git -C sub submodule --quiet foreach 'git push -f'
        deny git -C sub bisect run rm -rf a
        deny git rebase -ix 'rm -rf a'
        deny git rebase -x'rm -rf a'
        deny uv -q run --python 3.12 --with a rm -rf a
        deny npm exec -w db -- prisma migrate reset
        deny npx -w db prisma@latest migrate reset
        deny python3.12 -W ignore -um pip install a
        deny python3 -mpip install a
        deny pip3.12 install a
        deny uv pip install a
        deny watch -n 1 'rm -rf a'
        deny flock lock -c 'rm -rf a'
        deny bash -x deploy.sh
        deny . ./deploy.sh
        allow uv run --with ruff ruff check rm -rf
        allow pnpm add exec rm -rf
        allow python3 tool.py -m pip install
        allow bash lint.sh deploy.sh
        allow sh -c 'ls ./deploy.sh'
        allow npx prisma@latest migrate dev"#,
    );
}

#[test]
fn an_operand_is_known_in_its_other_forms() {
    with_deny(
        &[
            "git push * main",
            "kubectl delete namespace",
            "docker push",
            "docker compose down -v",
            "mvn deploy",
        ],
        "deny git push origin HEAD:main
        deny git push origin +main
        deny git push origin :refs/heads/main
        allow git push origin main:backup
        allow git push origin fix/main
        deny kubectl delete ns/a
        deny kubectl delete pods,namespaces a
        allow kubectl delete pod/namespace
        deny docker image push a
        deny docker-compose down --volumes
        allow docker-compose down
        deny mvn clean deploy
        allow mvn clean -P deploy verify",
    );
}

#[test]
fn an_item_of_a_list_is_found_wherever_it_stands() {
    with_deny(
        &[
            "git push * main",
            "git branch -D main",
            "npm install left-pad",
            "kubectl delete ns prod",
            "chmod 777",
        ],
        r#"deny git push origin fix main
        deny git push origin fix HEAD:main
        allow git push main fix
        allow git push origin fix docs
        escalate git push origin fix "$other"
        deny git branch -D fix main
        allow git branch fix main
        deny npm i lodash left-pad
        allow npm run install left-pad
        deny kubectl delete ns test prod
        allow kubectl delete pod ns prod
        allow chmod 644 777"#,
    );
}

#[test]
fn a_command_is_found_behind_another_user_or_another_name() {
    with_deny(
        &["rm -rf *", "terraform destroy", "cargo publish"],
        "deny su -c 'rm -rf a'
        deny su - deploy --command='ls; rm -rf a'
        deny runuser -u deploy -- rm -rf a
        deny script -qc 'rm -rf a' /dev/null
        deny chroot /srv rm -rf a
        deny rustup run stable cargo publish
        deny terraform -chdir=a apply -auto-approve -destroy
        allow terraform plan -destroy
        allow terraform apply -destroy=false
        allow su -c 'ls -rf'",
    );
}

#[test]
fn a_relative_grant_does_not_reach_a_program_that_the_agent_can_write() {
    let granting =
        |write| policy(json!({"fs": {"read": ".", "write": write}, "proc": {"allow": "./test.sh *"}}));
    let narrow = granting("out");
    check(
        r#"allow ./test.sh
        allow cd api && ./test.sh
        escalate cd out && ./test.sh
        escalate env -C out ./test.sh
        escalate cd "$d" && ./test.sh"#,
        |line| narrow.shell(line),
    );
    assert!(granting(".").shell("cd out && ./test.sh").is_allowed(), "the root's own can be written too");
}
