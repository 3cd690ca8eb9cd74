//! Memory and process limits: a cgroup where this user may make one, else what the kernel offers a process.

use std::fs;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, AT_REMOVEDIR, O_WRONLY};
use rustix::fs::Access;

use super::layout::children;
use super::plan::Means;
use super::protocol::Section;
use super::script::{Label, Script, Slot, call};
use crate::{Gap, GapKind, Mechanism};

const HIERARCHIES: &str = "/sys/fs/cgroup";

/// The most that `pids.max` takes.
const MOST_PROCESSES: u32 = 4 * 1024 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Cgroup {
    folder: PathBuf,
    is_v2: bool,
}

/// A limit, and the cgroup that holds it if one does.
#[derive(Debug)]
struct Limit {
    value: u64,
    cgroup: Option<Cgroup>,
}

#[derive(Debug)]
pub(super) struct Limits {
    memory: Option<Limit>,
    processes: Option<Limit>,
}

impl Limits {
    pub(super) fn new(
        asked: bailiwick_policy::Limits,
        means: Means,
        name: &str,
        gaps: &mut Vec<Gap>,
    ) -> Self {
        let limit = |controller, value| {
            let parent = means.cgroups.then(|| divisible(controller)).flatten();
            Limit {
                value,
                cgroup: parent.map(|parent| Cgroup { folder: parent.folder.join(name), ..parent }),
            }
        };
        let memory = asked.memory.map(|bytes| limit("memory", bytes));
        let mut processes = asked.processes.map(|count| limit("pids", count.min(MOST_PROCESSES).into()));
        if memory.as_ref().is_some_and(|limit| limit.cgroup.is_none()) {
            let detail = "limits.memory would hold for each process alone, not for all together";
            gaps.push(Gap::new(GapKind::MemoryLimit, detail, Mechanism::Cgroups.fix()));
        }
        // RLIMIT_NPROC counts within a user namespace, but does not bind root.
        let rlimit_holds = means.namespaces && !rustix::process::getuid().is_root();
        if processes.take_if(|limit| limit.cgroup.is_none() && !rlimit_holds).is_some() {
            gaps.push(Gap::new(
                GapKind::ProcessLimit,
                "limits.processes would not hold",
                Mechanism::Cgroups.fix(),
            ));
        }
        Self { memory, processes }
    }

    fn cgroups(&self) -> Vec<&Cgroup> {
        let limits = self.memory.iter().chain(&self.processes);
        let mut cgroups: Vec<_> = limits.filter_map(|limit| limit.cgroup.as_ref()).collect();
        cgroups.dedup();
        cgroups
    }

    pub(super) fn uses_cgroups(&self) -> bool {
        !self.cgroups().is_empty()
    }

    pub(super) fn memory(&self) -> Option<u64> {
        self.memory.as_ref().map(|limit| limit.value)
    }

    /// Only the command joins the cgroups, so the init is neither counted nor killed for lack of memory.
    pub(super) fn write(&self, script: &mut Script) {
        let trying = |what: &str| Label::Trying(Mechanism::Cgroups, what.to_owned());
        for (index, Cgroup { folder, is_v2 }) in self.cgroups().into_iter().enumerate() {
            script.begin(Section::Keeper, trying("make a cgroup"));
            call!(script, SYS_mkdirat(AT_FDCWD, folder, 0o755));
            // Moving one thread, as `tasks` does, spares a lock that takes milliseconds.
            let members = folder.join(if *is_v2 { "cgroup.procs" } else { "tasks" });
            call!(script, SYS_openat(AT_FDCWD, members, O_WRONLY)).keep(Slot::cgroup(index));
            script.begin(Section::Command, trying("join a cgroup"));
            call!(script, SYS_write(Slot::cgroup(index), "0", 1));
            script.doing(Section::Cleanup, "remove a cgroup");
            call!(script, SYS_unlinkat(AT_FDCWD, folder, AT_REMOVEDIR)).may_fail();
        }

        match &self.memory {
            Some(Limit { value, cgroup: Some(Cgroup { folder, is_v2 }) }) => {
                let bytes = value.to_string();
                let (memory, swap) = match is_v2 {
                    true => ("memory.max", ("memory.swap.max", "0")),
                    false => ("memory.limit_in_bytes", ("memory.memsw.limit_in_bytes", bytes.as_str())),
                };
                script.begin(Section::Keeper, trying("limit memory"));
                script.write_file(folder.join(memory), 0, &bytes);
                // The file is missing where swap is not accounted.
                script.optional_if(true, |script| script.write_file(folder.join(swap.0), 0, swap.1));
            }
            // RLIMIT_AS would count the address space that Node and Bun reserve and never use.
            Some(Limit { value, cgroup: None }) => lower(script, libc::RLIMIT_DATA as i32, *value),
            None => {}
        }
        match &self.processes {
            Some(Limit { value, cgroup: Some(cgroup) }) => {
                script.begin(Section::Keeper, trying("limit processes"));
                script.write_file(cgroup.folder.join("pids.max"), 0, &value.to_string());
            }
            // The init is counted too.
            Some(Limit { value, cgroup: None }) => lower(script, libc::RLIMIT_NPROC as i32, value + 1),
            None => {}
        }
    }

    /// Whether the kernel has killed a process for passing the memory limit.
    pub(super) fn ran_out_of_memory(&self) -> bool {
        let Some(Limit { cgroup: Some(Cgroup { folder, is_v2 }), .. }) = &self.memory else { return false };
        has_counted(&folder.join(if *is_v2 { "memory.events" } else { "memory.oom_control" }), "oom_kill")
    }

    /// The file in which the cgroup counts the forks that it refuses.
    pub(super) fn process_events(&self) -> Option<PathBuf> {
        Some(self.processes.as_ref()?.cgroup.as_ref()?.folder.join("pids.events"))
    }

    pub(super) fn refused_a_process(&self) -> bool {
        self.process_events().is_some_and(|events| has_counted(&events, "max"))
    }

    /// Whether processes are limited with no cgroup, so that nothing counts the forks that are refused.
    pub(super) fn counts_processes(&self) -> bool {
        matches!(self.processes, Some(Limit { cgroup: None, .. }))
    }

    /// Whether there is no room for another thread, by the sandbox's `/proc`, which also lists the init.
    pub(super) fn is_full(&self, processes: &Path) -> bool {
        let numbered =
            |entry: &PathBuf| entry.file_name().and_then(|name| name.to_str()?.parse::<u32>().ok()).is_some();
        let threads =
            children(processes).filter(numbered).flat_map(|process| children(&process.join("task")));
        self.processes.as_ref().is_some_and(|limit| threads.count() as u64 > limit.value)
    }
}

fn has_counted(counters: &Path, name: &str) -> bool {
    let counters = fs::read_to_string(counters).unwrap_or_default();
    counters.lines().filter_map(|line| line.split_once(' ')).any(|(key, count)| key == name && count != "0")
}

fn lower(script: &mut Script, resource: i32, value: u64) {
    script.doing(Section::Command, "set a limit");
    // It fails only if the hard limit is lower already.
    call!(script, SYS_prlimit64(0, resource, [value, value], 0)).may_fail();
}

pub(super) fn try_cgroups() -> Result<(), String> {
    match ["memory", "pids"].into_iter().find(|controller| divisible(controller).is_none()) {
        Some(controller) => Err(format!("this user cannot make a cgroup with the {controller} controller")),
        None => Ok(()),
    }
}

/// The cgroup in which this user may make one that has `controller`.
fn divisible(controller: &str) -> Option<Cgroup> {
    candidates(&fs::read_to_string("/proc/self/cgroup").ok()?, controller).into_iter().find(|cgroup| {
        let is_writable = |path: &Path| rustix::fs::access(path, Access::WRITE_OK).is_ok();
        let hands_down = || {
            let enabled =
                fs::read_to_string(cgroup.folder.join("cgroup.subtree_control")).unwrap_or_default();
            enabled.split_whitespace().any(|name| name == controller)
        };
        is_writable(&cgroup.folder)
            && is_writable(&cgroup.folder.join("cgroup.procs"))
            && (!cgroup.is_v2 || hands_down())
    })
}

/// Where to try, given the text of `/proc/self/cgroup`. In version 2 a cgroup that holds processes cannot hand
/// controllers down, so the sandbox's usually stands beside the host's.
fn candidates(memberships: &str, controller: &str) -> Vec<Cgroup> {
    let rows = || memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    if let Some((names, own)) = rows().find(|(names, _)| names.split(',').any(|name| name == controller)) {
        return vec![Cgroup { folder: Path::new(HIERARCHIES).join(names).join(own), is_v2: false }];
    }
    let own = rows().find(|(names, _)| names.is_empty()).map(|(_, own)| Path::new(own));
    let nearest = own.into_iter().flat_map(|own| own.ancestors().take(2));
    nearest.map(|path| Cgroup { folder: Path::new(HIERARCHIES).join(path), is_v2: true }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(memberships: &str, controller: &str) -> Vec<(PathBuf, bool)> {
        candidates(memberships, controller).into_iter().map(|cgroup| (cgroup.folder, cgroup.is_v2)).collect()
    }

    #[test]
    fn a_version_1_controller_is_divided_in_place() {
        let found = folders("8:pids:/\n4:memory:/jobs/a\n0::/\n", "memory");
        assert_eq!(found, [("/sys/fs/cgroup/memory/jobs/a".into(), false)]);
    }

    #[test]
    fn version_2_tries_the_own_cgroup_and_then_its_parent() {
        let found = folders("0::/app.slice/term.scope\n", "pids");
        let expected = ["/sys/fs/cgroup/app.slice/term.scope", "/sys/fs/cgroup/app.slice"];
        assert_eq!(found, expected.map(|folder| (folder.into(), true)));
    }
}
