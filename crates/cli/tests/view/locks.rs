//! Locks and databases, between the host and a sandbox and between two sandboxes.

use std::thread;

use crate::fixture::{GUARDED, Project, Running, both_ways};

type Start<'a> = &'a dyn Fn(&str) -> Running;
type Side = fn(&Project, &str) -> Running;
const HOST: Side = Project::start_host;
const SANDBOX: Side = |project, script| project.start_inside(GUARDED, script);

/// The pairs run at once, since SQLite tries a locked WAL database for ten seconds.
fn between_sides(test: fn(Start<'_>, Start<'_>)) {
    thread::scope(|scope| {
        for (one, other) in [(HOST, SANDBOX), (SANDBOX, HOST), (SANDBOX, SANDBOX)] {
            let run = move |project: &Project| {
                test(&|script| one(project, script), &|script| other(project, script))
            };
            scope.spawn(move || both_ways(run));
        }
    });
}

#[test]
fn a_lock_has_one_holder() {
    between_sides(|one, other| {
        for family in ["flock", "lockf"] {
            let lock = format!(
                "python3 -uc 'from fcntl import *; {family}(f := open(\"lock\", \"a\"), LOCK_EX | LOCK_NB)"
            );
            let holder = one(&format!("{lock}; print(\"ready\"); input()'")).ready();
            other(&format!("{lock}'")).finish().refused("BlockingIOError");
            holder.finish().succeeded();
            other(&format!("{lock}'")).finish().succeeded();
        }
    });
}

#[test]
fn a_database_written_from_both_sides_loses_no_row() {
    between_sides(|one, other| {
        one("sqlite3 db 'create table t(x)'").finish().succeeded();
        let write = "echo ready; read _; (echo '.timeout 60000'; echo 'pragma synchronous = off;'
            yes 'insert into t values (randomblob(500));' | head -150) | sqlite3 -bail db";
        let writers = [one(write).ready(), other(write).ready()];
        for writer in writers.map(|writer| thread::spawn(|| writer.finish())) {
            writer.join().unwrap().succeeded();
        }
        assert_eq!(
            other("sqlite3 db 'select count(*) from t; pragma integrity_check'").finish().succeeded(),
            "300\nok"
        );
    });
}

#[test]
fn a_wal_database_in_use_on_one_side_turns_the_other_away_unharmed() {
    between_sides(|one, other| {
        one("sqlite3 db 'pragma journal_mode = wal; create table t(x)'").finish().succeeded();
        let insert = "sqlite3 db 'insert into t values (0)'";
        let user = one("python3 -uc 'import sqlite3
db = sqlite3.connect(\"db\", isolation_level=None)
db.execute(\"insert into t values (1)\"); print(\"ready\"); input(); db.execute(\"insert into t values (2)\")'")
        .ready();
        other(insert).finish().refused("lock");
        user.finish().succeeded();
        other(insert).finish().succeeded();
        assert_eq!(
            one("sqlite3 db 'select x from t; pragma integrity_check'").finish().succeeded(),
            "1\n2\n0\nok"
        );
    });
}
