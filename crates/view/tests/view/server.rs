//! The server itself: where it will not go, what it will not do, and what it holds.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown, symlink};
use std::sync::{Arc, Mutex};

use rustix::fs::{CWD, FileType, Mode, OFlags, XattrFlags};
use test_support::eventually;

use crate::fixture::{Host, Python, errno, isolated, threads};

fn count(folder: impl AsRef<std::path::Path>) -> usize {
    fs::read_dir(folder).unwrap().count()
}

isolated! {
    fn a_folder_swapped_for_a_link_does_not_lead_the_server_out() {
        let (host, outside) = (Host::with(&["d/e/a"]), Host::with(&["e/a", "e/b"]));
        let view = host.denying(&[]).warm();
        let folder = File::open(view.at("d/e")).unwrap();
        let open = |name, flags| errno(rustix::fs::openat(&folder, name, flags, Mode::RWXU).map_err(Into::into));
        assert_eq!(open("a", OFlags::RDONLY), 0);
        fs::rename(host.at("d"), host.at("old")).unwrap();
        symlink(outside.at(""), host.at("d")).unwrap();
        for (name, flags) in [("a", OFlags::RDONLY), ("b", OFlags::RDONLY), ("c", OFlags::CREATE | OFlags::WRONLY)] {
            assert_eq!(open(name, flags), libc::ESTALE, "{name}");
        }
        assert_eq!(count(outside.at("e")), 2);
    }

    fn the_hosts_proc_is_not_entered() {
        let host = Host::with(&["proc/x", "mounted/x"]);
        let other = Host::with(&["y"]);
        rustix::mount::mount_bind_recursive("/proc", host.at("proc")).unwrap();
        rustix::mount::mount_bind(other.at(""), host.at("mounted")).unwrap();
        let view = host.denying(&[]);
        assert_eq!(view.read("mounted/y").unwrap(), "y");
        assert!(fs::read(host.at("proc/self/environ")).is_ok());
        assert_eq!(errno(view.read("proc/self/environ")), libc::EACCES);
        for point in ["proc", "mounted"] {
            rustix::mount::unmount(host.at(point), rustix::mount::UnmountFlags::DETACH).unwrap();
        }
    }

    fn it_lends_the_caller_no_rights() {
        // The test has every capability in its namespace, so the kernel passes all of this on to the server.
        let host = Host::with(&["file", "closed"]);
        fs::set_permissions(host.at("closed"), Permissions::from_mode(0o000)).unwrap();
        let view = host.denying(&[]);
        assert!(fs::read(host.at("closed")).is_ok());
        assert_eq!(errno(view.read("closed")), libc::EACCES);

        fs::set_permissions(view.at("file"), Permissions::from_mode(0o755)).unwrap();
        assert_eq!(errno(fs::set_permissions(view.at("file"), Permissions::from_mode(0o4755))), libc::EPERM);
        File::options().write(true).create_new(true).mode(0o6700).open(view.at("new")).unwrap();
        assert_eq!(fs::metadata(host.at("new")).unwrap().mode() & 0o7777, 0o700);
        fs::set_permissions(host.at("file"), Permissions::from_mode(0o4755)).unwrap();
        fs::write(view.at("file"), "changed").unwrap();
        assert_eq!(fs::metadata(host.at("file")).unwrap().mode() & 0o7777, 0o755);

        chown(view.at("file"), Some(0), Some(0)).unwrap();
        // The one device that needs no right to make.
        let make = |path| rustix::fs::mknodat(CWD, path, FileType::CharacterDevice, Mode::RWXU, 0);
        assert_eq!((make(host.at("device")), make(view.at("other"))), (Ok(()), Err(rustix::io::Errno::PERM)));
        let set = |name| rustix::fs::setxattr(view.at("file"), name, b"1", XattrFlags::empty());
        assert_eq!((set("user.a"), set("security.a")), (Ok(()), Err(rustix::io::Errno::OPNOTSUPP)));
    }

    fn the_sink_for_refusals_may_drop_the_view() {
        let (host, slot) = (Host::with(&["x", ".env"]), Arc::new(Mutex::new(None)));
        let held = Arc::clone(&slot);
        let rules = serde_json::json!({"write": ["./**"], "deny": [".env"]});
        let mut view = host.view(rules, |builder| builder.on_refusal(move |_| *held.lock().unwrap() = None));
        *slot.lock().unwrap() = view.view.take();
        assert_eq!([errno(view.read("x")), errno(view.read(".env"))], [0, libc::EACCES]);
        eventually(|| errno(view.read("x")) == libc::ENOTCONN);
    }

    fn names_need_not_be_text() {
        let host = Host::with(&[]);
        let view = host.denying(&["*.key"]);
        let [plain, denied] = [&b"\xff\n\x80"[..], b"\xff.key"].map(OsStr::from_bytes);
        fs::write(view.at(plain), "x").unwrap();
        fs::write(host.at(denied), "x").unwrap();
        let names: Vec<_> = fs::read_dir(view.at("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(names, [plain]);
        assert_eq!(fs::read(host.denying(&[]).at(denied)).unwrap(), b"x");
        view.refused(fs::read(view.at(denied)), "*.key");
    }

    fn a_name_that_has_no_case_is_found_for_as_long_as_it_is_there() {
        let host = Host::with(&["一", "二"]);
        let view = host.denying(&[]);
        assert_eq!(view.read("一").unwrap(), "一");
        host.write("三", "三");
        fs::remove_file(host.at("二")).unwrap();
        assert_eq!(["二", "三"].map(|name| errno(view.read(name))), [libc::ENOENT, 0]);
    }

    fn a_tree_may_be_deeper_than_a_path_is_long() {
        let host = Host::with(&[]);
        let view = host.denying(&[".env"]);
        let mut inside = Python::at(&view.at(""));
        inside.run("[(os.mkdir('d' * 200), os.chdir('d' * 200)) for _ in range(50)], open('x', 'w').write('deep')");
        assert_eq!(inside.eval("os.listdir(), open('x').read()"), "(['x'], 'deep')");
        inside.run("open('.env.example', 'w')");
        assert_eq!(inside.eval("open('.env', 'w')"), "PermissionError");
        assert!(view.take_refusals()[0].ruling.reason.contains("it matches `.env`"));
    }

    fn a_large_folder_is_listed_whole_past_runs_of_hidden_names() {
        let host = Host::with(&[]);
        (0..3000).for_each(|index| host.write(&format!("{index}.{}", if index % 100 == 0 { "txt" } else { "key" }), ""));
        assert_eq!(host.denying(&["*.key"]).list("").len(), 30);
        let view = host.denying(&[]);
        assert_eq!(view.list("").len(), 3000);
        fs::read_dir(view.at("")).unwrap().for_each(|entry| fs::remove_file(entry.unwrap().path()).unwrap());
        assert_eq!(count(host.at("")), 0);
    }

    fn a_large_tree_takes_few_descriptors_and_nothing_outlives_the_view() {
        let host = Host::with(&[]);
        rustix::mount::mount("tree", host.at(""), "tmpfs", rustix::mount::MountFlags::empty(), None).unwrap();
        let files = || (0..100_000).map(|index| format!("{}/{index}", index / 50));
        files().for_each(|file| host.write(&file, ""));
        // Half as many watches as folders, in the test's own user namespace.
        fs::write("/proc/sys/user/max_inotify_watches", "1000").unwrap();
        let descriptors = count("/proc/self/fd");
        let mut view = host.denying(&[".env"]);
        assert_eq!(view.list("").iter().map(|folder| view.list(folder).len()).sum::<usize>(), 100_000);
        files().step_by(10).for_each(|file| assert_eq!(view.read(&file).unwrap(), ""));
        assert!(!threads("view:").is_empty());
        eventually(|| threads("view:").iter().all(|thread| count(thread.join("fd")) < 16));

        let open = File::open(view.at("0/0")).unwrap();
        open.lock().unwrap();
        view.view = None;
        assert_eq!(errno(fs::read(format!("/proc/self/fd/{}", open.as_raw_fd()))), libc::ENOTCONN);
        File::open(host.at("0/0")).unwrap().try_lock().unwrap();
        drop(open);
        eventually(|| threads("view:").is_empty());
        assert_eq!(count("/proc/self/fd"), descriptors);
        rustix::mount::unmount(host.at(""), rustix::mount::UnmountFlags::DETACH).unwrap();
    }
}
