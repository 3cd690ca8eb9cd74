//! Everyday programs, and random operations, behave as they do on a plain folder.

use crate::fixture::{GUARDED, OPEN, both_ways};

#[test]
fn a_recursive_search_succeeds_and_passes_over_denied_files() {
    both_ways(|project| {
        project.host("mkdir -p a/b && echo needle | tee .env a/b/.env >a/b/found");
        assert_eq!(project.inside(OPEN, "grep -rl needle . | wc -l"), "3");
        for search in ["grep -r needle .", "rg --hidden needle .", "find . -type f -exec grep -H needle {} +"]
        {
            let found = project.start_inside(GUARDED, search).finish();
            assert_eq!(found.stderr, "");
            assert_eq!(found.succeeded(), "./a/b/found:needle");
        }
    });
}

#[test]
fn temporary_files_pipes_and_archives_work() {
    both_ways(|project| {
        let script = "mkdir made && cd made
            echo one >$(mktemp); here=$(mktemp -d -p .); echo two >$(mktemp -p $here); mv $here folder; cat folder/*
            mkfifo pipe; echo three >pipe & cat pipe
            python3 -c 'import tempfile; f = tempfile.TemporaryFile(\"w+\", dir=\".\"); f.write(\"four\"); f.seek(0); print(f.read())'
            cp /bin/echo folder/program; ln -s program folder/link; touch -d 2001-01-01 folder/program
            tar cf archive folder; rm -r folder; tar xf archive; cp -a folder copy; copy/link five; date -r copy/program +%Y";
        assert_eq!(project.inside(GUARDED, script), "two\nthree\nfour\nfive\n2001");
    });
}

#[test]
fn a_process_can_look_round_in_a_folder_that_it_has_removed_and_leave_it() {
    both_ways(|project| {
        let script = "mkdir gone; cd gone; rmdir ../gone; ls -A; stat -c %h .; touch new 2>&1 || cd -P ..; basename $PWD";
        assert_eq!(project.inside(GUARDED, script), project.inside(OPEN, script));
    });
}

#[test]
fn several_processes_share_a_wal_database() {
    both_ways(|project| {
        project.inside(
            GUARDED,
            "sqlite3 db 'pragma journal_mode = wal; create table t(x)'
            for _ in 1 2 3; do
                (echo '.timeout 60000'; echo 'pragma synchronous = off; pragma wal_autocheckpoint = 50;'
                yes 'insert into t values (randomblob(2000));' | head -200) | sqlite3 -bail db &
            done; wait",
        );
        assert_eq!(project.host("sqlite3 db 'select count(*) from t; pragma integrity_check'"), "600\nok");
    });
}

#[test]
fn random_operations_give_the_same_results_as_on_a_plain_folder() {
    both_ways(|project| {
        project.write("operations.py", include_str!("operations.py"));
        let run = |policy, folder| {
            let first = project.driver as usize * 6;
            let script = format!(
                "mkdir {folder}; cd {folder}; stat -fc %T .; python3 ../operations.py {first} 6 1500"
            );
            let log = project.inside(policy, &script);
            let (kind, log) = log.split_once('\n').unwrap();
            let tree = "chmod -R u+rX .; find . -printf '%p %y %m %n %l\\n' -type f -exec cksum {} + | sort | cat -v";
            (kind.starts_with("fuse"), log.to_owned(), project.host(&format!("cd {folder}; {tree}")))
        };
        let (plain, view) = (run(OPEN, "plain"), run(GUARDED, "view"));
        assert_eq!((plain.0, view.0), (false, true));
        for (expected, seen) in plain.1.lines().zip(view.1.lines()) {
            assert_eq!(seen, expected);
        }
        assert_eq!(view.1.lines().count(), 6 * 1500);
        assert!(view.1.lines().filter(|line| !line.contains("-> E")).count() > 6 * 500, "too few succeed");
        assert_eq!(view.2, plain.2);
    });
}
