//! Whole lines.

use bailiwick_policy::{Decision, Policy};
use serde_json::json;

use crate::{check, layer, policy};

fn project() -> Policy {
    policy(json!({
        "fs": {"read": ".", "write": "out", "deny": ".env"},
        "network": {"allow": "localhost:5432"},
        "proc": {
            "allow": ["git *", "cat *", "grep *", "wc *", "find *", "rm *", "ls *", "tee *", "date *", "seq *", "sudo *", "source a"],
            "deny": ["git push --force*", "rm -rf *"],
        },
    }))
}

/// Checks that each line gets the same verdict.
#[track_caller]
fn all(verdict: &str, lines: &str) {
    let policy = project();
    let table: String = lines.lines().map(|line| format!("{verdict} {line}\n")).collect();
    check(&table, |line| policy.shell(line));
}

#[test]
fn ordinary_work_is_undisturbed() {
    all(
        "allow",
        r#"set -euo pipefail; git status |& tee >(wc -l) >&2
        ! git diff --quiet && { echo dirty; exit 1; } || true
        git log \⏎  --oneline &&⏎  # why⏎  ls;
        git diff stash@{0}..stash@{1} HEAD^{tree} @{u}
        git log --format='%h {%s}' --pretty=format:%h,%s
        while IFS= read -r line; do echo "${line%%,*}" "${line//$'\r'/}"; done < <(git ls-files)
        for ((i = 0; i < 3; i++)); do echo $((i * 2)); done
        n=$(git ls-files | wc -l); [[ $n -gt 3 ]] && echo $((n - 1)) ${#n}
        i=0; while [ $i -lt 3 ]; do i=$((i + 1)); ((i++)); let i+=1; done
        start=$(date +%s); ls; echo $(( $(date +%s) - start )) $((10#$start + 0x1f))
        for i in {1..3} $(seq 1 5); do echo $((i)); done
        for f in *.rs; do [ -f "$f" ] || continue; wc -l "$f"; done
        [ "$a" = "$b" ] && [ -z "$(git status --porcelain)" ] && [ $? -eq 0 ] && [ -n $CI ]
        [[ $x =~ ^(a|b)+[0-9]$ && ( -f a || $y == *.rs ) ]]
        case "$1" in a|b) ls;; (c) ;; *) echo ?; esac
        files=(a "b c"); files+=(d); for i in "${!files[@]}"; do cat "${files[$i]}" "${files[@]:1}"; done
        f() { local a="$1" b; g "$a"; }⏎g() { git log "$@"; return 0; }⏎f x
        function f { ls; }; f && f
        f() { ls; } && f
        export CI=1 A="$B:c" NODE_ENV=test; unset A NODE_OPTIONS; readonly CI
        GIT_PAGER=cat GIT_EDITOR=true CARGO_TARGET_DIR=t git rebase --continue
        printf '%s\n' "$x"; printf "${GREEN}%s${NC}\n" a; printf -v y %s a; printf -- '-\n'; printf '---\n'
        command -v curl >/dev/null; type curl; hash -r; shopt -s nullglob
        ls & pid=$!; wait $pid; wait
        trap 'rm -f out/tmp' EXIT; trap - INT
        exec 2>&1 3>out/log 4>&-; exec git status
        time -p ls; /usr/bin/time -v ls; nice -10 nohup stdbuf -oL timeout -k 1 --signal=INT 5 ls
        env -u A -C out B="$b" sh -ec 'ls > log'
        bash -o pipefail -c 'ls "$1" | wc -l' _ "$x"
        sh -c 'ls &>/dev/null'
        git ls-files -z | xargs -0 -n1 -P4 wc -l
        ls | xargs -I{} rm out/{}.tmp
        find . -name '*.tmp' -exec rm {} + -o -exec grep -l "$p" {} \;
        find "$dir" -name "$pattern" -type f
        cat <<EOF > out/a⏎$HOME \$(curl x) `ls`⏎EOF⏎ls
        cat <<-"A" <<\B⏎$(curl x)⏎A⏎`curl x`⏎B
        cat <<< 'curl x'; echo a#b $ "$" \; 'curl x' $'a\'b'
        rm out/{a,b{1..3}}.txt; ls {,out/}a ~ ~/a
        cd out || exit 1⏎ls > log
        cd out || { echo no; exit 1; }; ls > log
        if cd out; then ls > log; fi
        (cd src && ls) > out/a; cd "$d" && ls > /w/out/a
        for d in a b; do (cd $d && ls); ls > out/a; done
        source a && ls >> out/a
        echo x > /dev/tcp/localhost/5432
        sudo -u app git status
        # only a comment"#,
    );
}

#[test]
fn every_command_in_a_line_is_judged() {
    all(
        "deny",
        r#"if ls; then :; elif curl x; then :; fi
        until ls; do curl x; done
        case $(curl x) in a) ;; esac
        case a in $(curl x)) ;; esac
        for a in $(curl x); do :; done
        [[ -n $(curl x) ]]
        a=(1 $(curl x))
        a[$(curl x)]=1
        echo ${a[$(curl x)]}
        echo "${a:-"$(curl x)"}"
        echo ${a:-<(curl x)}
        echo $[ $(curl x) ]
        ls > >(curl x)
        cat <<< $(curl x)
        cat <<A <<B⏎a⏎A⏎${x:-`curl x`}⏎B
        cat <<EOF⏎'$(curl x)'⏎EOF
        cat <<'EOF'⏎a\⏎EOF⏎curl x
        echo $(cat <<EOF⏎)⏎EOF⏎curl x)
        echo $(case a in a) curl x;; esac)
        echo $(ls # )⏎curl x)
        echo `echo \`curl x\``
        echo "$\⏎(curl x)"
        ls # \⏎curl x
        cu\⏎rl x
        $'\x63url' x
        git push $'--force\0x'
        git push --{force,quiet}
        exit; curl x
        coproc curl x
        trap 'curl x' EXIT
        command eval "bash -c 'time exec env curl x'"
        builtin eval curl x
        ls | xargs -r sh -c 'curl x'
        sudo curl x
        find . -name -exec -exec curl x \;
        find . -exec ls {} + -execdir curl x \;
        curl x⏎ls 'unclosed
        ls; curl x; )
        env
        bash < a
        bash -s
        ./env ls
        env cd a
        source b
        alias ls=curl
        false && curl() { :; }; curl x
        (curl() { :; }); curl x
        curl x; curl() { :; }
        curl() { :; } & curl x
        curl() { :; }; command curl x
        curl() { :; }; bash -c 'curl x'
        echo $((1/0)); curl() { :; }⏎curl x"#,
    );
}

#[test]
fn redirects_follow_the_folder() {
    all(
        "deny",
        r#"ls &> a
        ls >& a
        ls 3<> a
        ls >| a
        { ls; } 2> a
        > a
        ls > ~/a
        echo $(< .env)
        cd out; ls > a
        cd out || ls > a
        cd out && ls; ls > a
        ! cd out && ls > a
        cd out & ls > a
        cd() { :; }; cd out && ls > a
        cd src && ls > out/a
        cd && ls > out/a
        eval cd src; ls > out/a
        pushd src && ls > out/a
        env -C src sh -c 'ls > out/a'
        cd out || exit 1 2⏎ls > a
        echo $((1/0)); cd out || exit⏎ls > a
        echo x > /dev/tcp/example.com/80"#,
    );
}

#[test]
fn what_cannot_be_proved_escalates() {
    all(
        "escalate",
        r#""$x" a
        $(echo ls)
        l? a
        ls > out/$x
        ls > out/*
        ls >& '$(curl x)'
        cd "$d" && ls > a
        cd out && cd - && ls > out/a
        while ls > out/a; do cd src; done
        f() { ls > out/a; }; cd src; f
        f() { cd src; }; f; ls > out/a
        wc() { cat a; }; echo $(($(wc -l)))
        curl() { :; }; unset -f curl; curl x
        sh -c "$x"
        eval ls *
        ls | xargs -I{} sh -c 'ls {}'
        ls | xargs env
        ls | xargs rm
        find . -exec {} \;
        find $x
        find . "$a" curl "$b"
        find . -exec grep "$a" -exec curl {} \;
        env -S 'curl x'
        timeout --new 1 ls
        exec -a git ls
        bash --rcfile a -ic ls
        sh -c '((curl))'
        sh -c '[[ a || curl x ]]'
        sh -c 'ls &>/dev/null curl x'
        env PATH=. ls
        for PATH in .; do ls; done
        read PATH; ls
        printf -v PATH .; ls
        printf %n PATH; ls
        : ${PATH:=.}
        ((PATH = 1))
        unset PATH; ls
        declare -n a=PATH
        export $x
        BASH_CMDS[ls]=curl; ls
        hash -p ./x ls
        GIT_PAGER='curl x' git log
        GIT_CONFIG_COUNT=1 git log
        PS4='$(curl x)'; set -x; ls
        set -k
        shopt -s expand_aliases
        x='a[$(curl x)]'; echo $((x))
        x='a[$(curl x)]'; y=$x; [[ $y -eq 1 ]]
        x='a[$(curl x)]'; y=x; echo ${z:y}
        x=$(cat a); echo ${a[x]}
        read x; let x
        : 'a[$(curl x)]'; ((_))
        x=$(cat a); echo ${!x}
        x=$(cat a); echo ${x@P}
        echo {$,}{x@P}
        declare -i x; x='a[$(curl x)]'
        declare -a x='($(curl x))'
        RANDOM='a[$(curl x)]'
        test -v 'a[$(curl x)]'
        x=$(cat a); [ $x ]
        [[ -v 'a[$(curl x)]' ]]
        read 'a[$(curl x)]'
        unset 'a[$(curl x)]'
        echo "${x:-'$(curl x)'}"
        echo "${x:-"$"(curl x)}"
        echo $(cat <<EOF⏎EOF)⏎curl x⏎EOF⏎)
        echo $((curl x) )
        echo ${ curl x; }
        ls )"#,
    );
}

#[test]
fn what_cannot_be_proved_is_denied_where_nothing_could_pass() {
    let no_programs = project().narrow(layer(json!({"proc": {"allow": []}}))).unwrap();
    check("deny $x \n deny ls ' \n allow echo a > out/a \n escalate echo a > $x", |line| {
        no_programs.shell(line)
    });
    let no_writes = project().narrow(layer(json!({"fs": {"write": false}}))).unwrap();
    check("deny ls > $x \n escalate cat < $x \n escalate $x", |line| no_writes.shell(line));
    assert_eq!(policy(json!({"proc": {"otherwise": "escalate"}})).shell("$x").decision(), Decision::Escalate);
}

#[test]
fn an_argument_vector_is_not_shell_text_but_its_wrappers_are_followed() {
    let policy = project();
    assert!(policy.argv(&["ls", "$(curl x)", ">", "a"]).is_allowed());
    for words in [&["bash", "-lc", "ls; curl x"][..], &["env", "git", "push", "-f"], &["eval", "ls"], &[]] {
        assert_eq!(policy.argv(words).decision(), Decision::Deny, "{words:?}");
    }
}

#[test]
fn the_reason_names_the_command_and_the_rule() {
    assert_eq!(
        project().shell("ls && sh -c 'git push -f'").to_string(),
        "running `git push -f` is denied: it matches `git push --force*` in proc.deny of test"
    );
    assert_eq!(project().shell("cd a && ls").rule().unwrap().text(), "ls *");
}
