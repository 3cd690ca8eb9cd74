//! Locks and databases, between the host and a view, within a view, and between two views.

use test_support::eventually;

use crate::fixture::{Host, Python, isolated};

const BUSY: &str = "BlockingIOError";

/// Runs `test` with two processes for each pair of sides. It is told whether they are on the same side.
/// The pairs run at once, since SQLite tries a locked WAL database for ten seconds.
fn between_sides(test: fn(Python, Python, bool)) {
    let pairs = [(0, 1), (1, 0), (1, 1), (1, 2)].map(|(first, second)| {
        let run = move || {
            let host = Host::with(&["file"]);
            let views = [(); 2].map(|()| host.denying(&[".env"]).warm());
            let sides = [host.at(""), views[0].at(""), views[1].at("")];
            test(Python::at(&sides[first]), Python::at(&sides[second]), first == second);
        };
        std::thread::Builder::new().name(format!("sides {first} and {second}")).spawn(run).unwrap()
    });
    pairs.into_iter().for_each(|pair| pair.join().unwrap());
}

/// An expression that takes a lock of the kind `EX`, `SH` or `UN` on `f`.
fn lock(family: &str, kind: &str, waits: bool) -> String {
    if family == "ofd" {
        let kind = [("EX", "F_WRLCK"), ("SH", "F_RDLCK"), ("UN", "F_UNLCK")]
            .iter()
            .find(|it| it.0 == kind)
            .unwrap()
            .1;
        return format!(
            "fcntl(f, F_OFD_SETLK{}, struct.pack('hhqqi', {kind}, 0, 0, 0, 0))",
            if waits { "W" } else { "" }
        );
    }
    format!("{family}(f, LOCK_{kind}{})", if waits || kind == "UN" { "" } else { " | LOCK_NB" })
}

fn connect(side: &mut Python, timeout: u32) {
    side.run(&format!("db := sqlite3.connect('db', timeout={timeout}, isolation_level=None)"));
}

isolated! {
    fn locks_of_each_family_exclude_share_and_wait() {
        between_sides(|mut one, mut other, _| {
            for family in ["lockf", "flock", "ofd"] {
                [&mut one, &mut other].into_iter().for_each(|side| side.run("f := open('file', 'r+')"));
                one.run(&lock(family, "SH", false));
                other.run(&lock(family, "SH", false));
                assert_eq!(other.eval(&lock(family, "EX", false)), BUSY, "{family}");
                other.run(&lock(family, "UN", false));
                one.run(&lock(family, "EX", false));
                assert_eq!(other.eval(&lock(family, "SH", false)), BUSY, "{family}");
                other.send(&format!("[{}] and f.read()", lock(family, "EX", true)));
                one.run(&format!("f.truncate(0), f.write('{family}'), f.close()"));
                assert_eq!(other.receive(), family);
                other.run("f.close()");
            }
        });
    }

    fn ranges_are_kept_apart_and_end_with_their_process() {
        between_sides(|mut one, mut other, _| {
            one.run("f := open('file', 'r+'), lockf(f, LOCK_EX, 10, 20)");
            other.run("f := open('file', 'r+'), lockf(f, LOCK_EX | LOCK_NB, 20, 0)");
            let obstacle = "struct.unpack('hhqqi', fcntl(f, F_GETLK, struct.pack('hhqqi', F_RDLCK, 0, 0, 0, 0)))[:4]";
            assert_eq!(other.eval(obstacle), format!("({}, 0, 20, 10)", libc::F_WRLCK));
            drop(one);
            other.run("lockf(f, LOCK_EX | LOCK_NB)");
        });
    }

    fn a_lock_through_a_read_only_descriptor_ends_when_it_is_closed() {
        between_sides(|mut one, mut other, _| {
            one.run("f := open('file'), lockf(f, LOCK_SH)");
            assert_eq!(other.eval("lockf(f := open('file', 'r+'), LOCK_EX | LOCK_NB)"), BUSY);
            one.run("f.close()");
            eventually(|| other.eval("lockf(f, LOCK_EX | LOCK_NB)") == "None");
        });
    }

    fn a_lock_outlives_a_descriptor_that_was_closed_before_it_was_taken() {
        let host = Host::with(&["file"]);
        let view = host.denying(&[]);
        let mut inside = Python::at(&view.at(""));
        inside.run("old := open('file'), lockf(old, LOCK_SH), pipe := os.pipe()");
        // A child keeps the old descriptor open until the parent has locked through a new one.
        inside.run("os.fork() or (os.read(pipe[0], 1), os._exit(0)), old.close()");
        inside.run("f := open('file', 'r+'), lockf(f, LOCK_EX), os.write(pipe[1], b'x'), os.wait(), os.statvfs('.')");
        assert_eq!(Python::at(&host.at("")).eval("lockf(open('file', 'r+'), LOCK_EX | LOCK_NB)"), BUSY);
    }

    fn a_process_that_waits_for_a_lock_can_be_killed() {
        let host = Host::with(&["file"]);
        let view = host.denying(&[]);
        let (mut holder, mut waiter) = (Python::at(&host.at("")), Python::at(&view.at("")));
        holder.run("f := open('file', 'r+'), lockf(f, LOCK_EX)");
        waiter.run("f := open('file', 'r+')");
        waiter.send("lockf(f, LOCK_EX)");
        waiter.await_blocked();
        assert_eq!(view.read("file").unwrap(), "file");
        drop(waiter);
    }

    fn the_serving_process_keeps_its_own_locks() {
        let host = Host::with(&["file"]);
        let view = host.denying(&[]);
        let own = std::fs::File::options().write(true).open(host.at("file")).unwrap();
        rustix::fs::fcntl_lock(&own, rustix::fs::FlockOperation::LockExclusive).unwrap();
        Python::at(&view.at("")).run("open('file').read(), os.stat('file')");
        assert_eq!(Python::at(&host.at("")).eval("lockf(open('file', 'r+'), LOCK_EX | LOCK_NB)"), BUSY);
    }

    fn a_database_written_from_two_sides_at_once_loses_no_row() {
        between_sides(|mut one, mut other, _| {
            for side in [&mut one, &mut other] {
                connect(side, 30);
                side.run("db.execute('pragma synchronous = off'), db.execute('create table if not exists t(x)')");
            }
            let insert = "len([db.execute('insert into t values (randomblob(300))') for _ in range(200)])";
            [&mut one, &mut other].into_iter().for_each(|side| side.send(insert));
            assert_eq!([&mut one, &mut other].map(Python::receive), ["200"; 2]);
            for side in [&mut one, &mut other] {
                assert_eq!(side.eval("db.execute('select count(*) from t').fetchall()"), "[(400,)]");
                assert_eq!(side.eval("db.execute('pragma integrity_check').fetchall()"), "[('ok',)]");
            }
        });
    }

    fn a_wal_database_is_used_by_one_side_at_a_time() {
        between_sides(|mut one, mut other, same_side| {
            const INSERT: &str = "db.execute('insert into t values (1)').rowcount";
            connect(&mut one, 1);
            assert_eq!(one.eval("db.execute('pragma journal_mode = wal').fetchall()"), "[('wal',)]");
            one.run(&format!("db.execute('create table t(x)'), {INSERT}"));
            connect(&mut other, 0);
            assert_eq!(other.eval(INSERT), if same_side { "1" } else { "OperationalError" });
            one.run(INSERT);
            // Killed, so that its rows are still in the log.
            drop(one);
            other.run(INSERT);
            let rows = if same_side { "[(4,)]" } else { "[(3,)]" };
            assert_eq!(other.eval("db.execute('select count(*) from t').fetchall()"), rows);
            assert_eq!(other.eval("db.execute('pragma integrity_check').fetchall()"), "[('ok',)]");
        });
    }

    fn maps_are_shared_inside_and_reach_the_host() {
        let host = Host::with(&["file"]);
        let view = host.denying(&[]).warm();
        let mut sides = [(); 2].map(|()| Python::at(&view.at("")));
        sides.iter_mut().for_each(|side| side.run("f := open('file', 'r+b'), m := mmap.mmap(f.fileno(), 0)"));
        sides[0].run("m.write(b'FI')");
        assert_eq!(sides[1].eval("m[:]"), "b'FIle'");
        sides[0].run("m.close()");
        assert_eq!(std::fs::read_to_string(host.at("file")).unwrap(), "FIle");
    }
}
