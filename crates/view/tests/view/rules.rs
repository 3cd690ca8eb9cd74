//! What is shown and what is refused.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};

use bailiwick_view::Protected;
use rustix::fs::{CWD, FileType, Mode, RenameFlags, XattrFlags};
use serde_json::json;

use crate::fixture::{Host, Mounted, errno, isolated};

type Attempt = fn(&Mounted) -> io::Result<()>;

fn exchange(view: &Mounted, one: &str, other: &str) -> io::Result<()> {
    Ok(rustix::fs::renameat_with(CWD, view.at(one), CWD, view.at(other), RenameFlags::EXCHANGE)?)
}

/// Each attempt succeeds on `files` under `open`, and is refused for `reason` under `closed`.
fn each_is_refused(
    files: &[&str],
    [open, closed]: [&dyn Fn(&Host) -> Mounted; 2],
    reason: &str,
    attempts: &[Attempt],
) {
    for (index, attempt) in attempts.iter().enumerate() {
        println!("attempt {index}");
        attempt(&open(&Host::with(files))).unwrap();
        let host = Host::with(files);
        let view = closed(&host).warm();
        view.refused(attempt(&view), reason);
        files.iter().for_each(|file| assert_eq!(fs::read_to_string(host.at(file)).unwrap(), *file));
    }
}

isolated! {
    fn a_denied_file_cannot_be_used_in_any_way() {
        each_is_refused(&["a/.env", "a/x"], [&|host| host.denying(&[]), &|host| host.denying(&[".env"])], ".env", &[
            |view| view.read("a/.env").map(drop),
            |view| fs::write(view.at("a/.env"), ""),
            |view| fs::write(view.at(".env"), ""),
            |view| fs::create_dir(view.at(".env")),
            |view| symlink("a/x", view.at(".env")),
            |view| Ok(rustix::fs::mknodat(CWD, view.at(".env"), FileType::Fifo, Mode::RWXU, 0)?),
            |view| fs::remove_file(view.at("a/.env")),
            |view| view.rename("a/.env", "y"),
            |view| view.rename("a/x", "a/.env"),
            |view| exchange(view, "a/x", "a/.env"),
            |view| fs::hard_link(view.at("a/.env"), view.at("y")),
            |view| fs::hard_link(view.at("a/x"), view.at(".env")),
            |view| fs::set_permissions(view.at("a/.env"), Permissions::from_mode(0o777)),
            |view| Ok(rustix::fs::setxattr(view.at("a/.env"), "user.a", b"1", XattrFlags::empty())?),
            |view| symlink("a/.env", view.at("y")).and_then(|()| view.read("y").map(drop)),
            |view| File::options().read(true).custom_flags(libc::O_TRUNC).open(view.at("a/.env")).map(drop),
            |view| {
                let handle = File::options().read(true).custom_flags(libc::O_PATH).open(view.at("a/.env")).unwrap();
                fs::read(format!("/proc/self/fd/{}", handle.as_raw_fd())).map(drop)
            },
        ]);
    }

    fn a_denied_name_is_unlisted_but_has_its_real_status() {
        let host = Host::with(&[".env", "x", "secrets/key"]);
        assert_eq!(host.denying(&[]).list(""), [".env", "secrets", "x"]);
        assert_eq!(host.denying(&[]).list("secrets"), ["key"]);
        let view = host.denying(&[".env", "secrets/"]);
        assert_eq!(view.list(""), ["x"]);
        for path in [".env", "secrets/key"] {
            let [inside, real] = [view.at(path), host.at(path)].map(|path| fs::metadata(path).unwrap());
            let facts = |it: fs::Metadata| (it.ino(), it.mode(), it.len(), it.ctime_nsec(), it.mtime_nsec());
            assert_eq!(facts(inside), facts(real));
        }
        view.refused(fs::read_dir(view.at("secrets")).unwrap().next().unwrap(), "secrets/");
    }

    fn each_name_of_a_hard_linked_file_has_its_own_verdict() {
        let host = Host::with(&["template"]);
        fs::hard_link(host.at("template"), host.at(".env")).unwrap();
        assert_eq!(host.denying(&[]).read(".env").unwrap(), "template");
        let view = host.denying(&[".env"]).warm();
        assert_eq!(view.read("template").unwrap(), "template");
        view.refused(view.read(".env"), ".env");
        assert_eq!(view.read("template").unwrap(), "template");
    }

    fn a_link_with_a_denied_name_is_not_followed() {
        let host = Host::with(&["real"]);
        symlink("real", host.at(".env")).unwrap();
        assert_eq!(host.denying(&[]).read(".env").unwrap(), "real");
        let view = host.denying(&[".env"]);
        view.refused(view.read(".env"), ".env");
    }

    fn what_no_grant_reaches_does_not_exist() {
        let host = Host::with(&["src/deep/a.rs", "src/notes.txt", "src/.env", "other/b.rs", "mounts/here/x"]);
        let rules = json!({"read": ["./src/**/*.rs"], "deny": [".env"]});
        let view = host.view(rules, |builder| builder.mount_point("/w/mounts/here"));
        assert_eq!(view.list(""), ["mounts", "src"]);
        assert_eq!(view.list("src"), ["deep"]);
        assert!(view.list("mounts/here").is_empty());
        assert_eq!(view.read("src/deep/a.rs").unwrap(), "src/deep/a.rs");
        let granted = host.denying(&[]);
        for path in ["src/notes.txt", "src/.env", "other", "other/b.rs"] {
            assert!(granted.at(path).exists());
            assert_eq!(errno(fs::metadata(view.at(path))), libc::ENOENT, "{path}");
        }
        for path in ["src/deep/a.rs", "src/notes.txt"] {
            fs::write(granted.at(path), "").unwrap();
            view.refused(fs::write(view.at(path), ""), "fs.write");
        }
    }

    fn a_moved_folder_carries_nothing_out_from_under_a_rule_or_in() {
        let files = ["app/conf/key", "mine/conf/key", "spare/x"];
        let closed = |host: &Host| host.denying(&["./app/conf/key", "./new/conf/key"]);
        each_is_refused(&files, [&|host| host.denying(&[]), &closed], "conf/key", &[
            |view| view.rename("app", "elsewhere"),
            |view| view.rename("app/conf", "app/other"),
            |view| view.rename("app", "new"),
            |view| view.rename("mine", "new"),
            |view| exchange(view, "spare", "app"),
        ]);
    }

    fn a_folder_moves_when_its_denied_file_stays_denied() {
        let host = Host::with(&["a/b/.env", "a/b/x"]);
        let view = host.denying(&[".env"]).warm();
        assert_eq!(view.list("a/b"), ["x"]);
        view.rename("a", "c").unwrap();
        assert_eq!(view.read("c/b/x").unwrap(), "a/b/x");
        assert_eq!(host.denying(&[]).read("c/b/.env").unwrap(), "a/b/.env");
        view.refused(view.read("c/b/.env"), "it matches `.env`");
    }

    fn no_link_comes_between_the_host_and_a_restricted_path() {
        let closed = |host: &Host| host.denying(&["./app/conf/key"]);
        each_is_refused(&["mine/x"], [&|host| host.denying(&[]), &closed], "away from its rule", &[
            |view| symlink("mine", view.at("app")),
            |view| symlink("mine", view.at("link")).and_then(|()| view.rename("link", "app")),
            |view| symlink("mine", view.at("link")).and_then(|()| fs::hard_link(view.at("link"), view.at("app"))),
            |view| symlink(".", view.at("mine/conf")).and_then(|()| view.rename("mine", "app")),
        ]);
    }

    fn protected_paths_hold_unless_a_grant_names_them() {
        let files = ["r/.git/config", "r/.git/hooks/a", "r/.git/index", "r/.git/worktrees/w/commondir", "p/policy"];
        let view = |host: &Host, write| host.view(json!({"write": write}), |builder| {
            builder.protect(Protected::GitFolder("/w/r/.git".into())).protect(Protected::File("/w/p/policy".into()))
        });
        let closed = |host: &Host| view(host, json!(["./**"]));
        each_is_refused(&files, [&|host| host.denying(&[]), &closed], "names it exactly", &[
            |view| fs::write(view.at("r/.git/config"), ""),
            |view| view.rename("r/.git/index", "r/.git/config"),
            |view| fs::write(view.at("r/.git/hooks/new"), ""),
            |view| fs::write(view.at("r/.git/commondir"), ""),
            |view| fs::write(view.at("r/.git/worktrees/w/commondir"), ""),
            |view| view.rename("r/.git/worktrees", "w"),
            |view| view.rename("r/.git", "git"),
            |view| view.rename("r", "s"),
            |view| fs::hard_link(view.at("r/.git/config"), view.at("alias")),
            |view| fs::write(view.at("p/policy"), ""),
            |view| view.rename("p", "q"),
        ]);
        let host = Host::with(&files);
        let named = view(&host, json!(["./**", "./r/.git/hooks"]));
        fs::write(named.at("r/.git/hooks/new"), "").unwrap();
        fs::write(named.at("r/.git/index"), "").unwrap();
        fs::create_dir(named.at("r/.git/worktrees/added")).unwrap();
        fs::write(named.at("r/.git/worktrees/added/commondir"), "../..").unwrap();
        named.refused(fs::write(named.at("r/.git/config"), ""), "names it exactly");
    }

    fn a_file_that_the_host_moves_under_a_rule_cannot_be_changed_through_an_old_descriptor() {
        let host = Host::with(&["draft"]);
        let view = host.denying(&[".env"]).warm();
        let file = File::open(view.at("draft")).unwrap();
        let again = format!("/proc/self/fd/{}", file.as_raw_fd());
        fs::write(&again, "mine").unwrap();
        fs::rename(host.at("draft"), host.at(".env")).unwrap();
        assert_eq!(errno(fs::write(&again, "changed")), libc::ESTALE);
        assert_eq!(errno(file.set_permissions(Permissions::from_mode(0o777))), libc::ESTALE);
        assert_eq!(fs::read_to_string(host.at(".env")).unwrap(), "mine");
    }
}
