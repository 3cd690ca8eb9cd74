//! Tells the host of the refusals that the kernel makes alone, by a mount, Landlock, a private network or a limit.
//!
//! The kernel reports no failed call to a user. So the filter stops the calls that could be refused a write, and what
//! will become of each is worked out from the layout. A look for a hidden path needs no stop: it ends at a name that a
//! skeleton lacks, and the host serves those. Every call then goes on: nothing here decides, and a process that misleads
//! it only spoils a report.

mod calls;
pub(super) mod limits;
pub(super) mod loopback;

use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Decision, Request, Ruling};
use bailiwick_view::Miss;

use self::calls::{Attempt, Need};
pub(super) use self::calls::{CHANGES, LOOKS, OPENS};
use super::caller::Caller;
use super::finder::{Finder, Places};
use super::layout::{Bind, Content, WITHHELD};
use super::plan::Plan;
use super::setup::landlock::HOLDS_SOCKETS;
use crate::Watch;

/// Its looks are the sandbox's own.
const INIT: u32 = 1;

/// Reports what the stopped call is about to be refused.
pub(super) fn observe(plan: &Plan, finder: &Finder<'_>) {
    if plan.watch == Watch::Nothing {
        return;
    }
    for Attempt { path, follows_link, need } in calls::attempts(finder.caller) {
        if (need == Need::Look && plan.watch < Watch::Everything) || finder.is_plainly_open(&path) {
            continue;
        }
        if matches!(need, Need::Make | Need::MakeOrChange) && make_way(plan, finder, &path) {
            continue;
        }
        if finder
            .resolve(&path, follows_link)
            .is_some_and(|inside| report_if_refused(plan, finder, &inside, need))
        {
            return;
        }
    }
}

/// Reports the path that a call has failed to find, if it is hidden.
pub(super) fn observe_look(plan: &Plan, finder: &Finder<'_>) {
    for attempt in calls::attempts(finder.caller) {
        finder.resolve(&attempt.path, attempt.follows_link).inspect(|inside| {
            report_if_refused(plan, finder, inside, Need::Look);
        });
    }
}

/// Reports the hidden path that a thread is on its way to. Gives true if the host has nothing of that name either.
pub(super) fn observe_miss(plan: &Plan, places: &Places, miss: Miss<'_>) -> bool {
    let on_host = plan.layout.outside(miss.path);
    if on_host.symlink_metadata().is_err() {
        return true;
    } else if miss.thread == INIT {
        return false;
    }
    let whole =
        places.processes().and_then(|processes| Caller::waiting(processes, miss.thread)).and_then(|caller| {
            let finder = Finder { places, caller: &caller };
            calls::attempts(&caller).find_map(|Attempt { path, follows_link, need }| {
                finder
                    .resolve(&path, follows_link)
                    .filter(|inside| inside.starts_with(miss.path))
                    .map(|inside| (inside, need))
            })
        });
    match whole.map(|(inside, need)| (plan.layout.outside(&inside), need)) {
        Some((on_host, Need::Look)) if on_host.symlink_metadata().is_ok() => {
            report(plan, Access::Read, &on_host)
        }
        // Any other has been stopped and looked at already.
        Some(_) => {}
        None if miss.path == WITHHELD => {}
        None => report(plan, Access::Read, &on_host),
    }
    false
}

/// With no namespaces and no host granted, the refusal comes before the command has said where it wants to go.
pub(super) fn report_socket(plan: &Plan) {
    let reason = "an internet socket is denied: network.allow grants no host".to_owned();
    plan.sandbox.referee.refuse(Request::Connect("*".to_owned()), "sandbox", None, reason);
}

/// A private folder stays writable throughout, so a link that only leads to a refusal gives its name up.
fn make_way(plan: &Plan, finder: &Finder<'_>, path: &Path) -> bool {
    let is_private = |path: &Path| {
        path.starts_with(&plan.home) || plan.layout.private_links.iter().any(|(link, _)| link == path)
    };
    let path: PathBuf = path.components().collect();
    is_private(&path)
        && finder.remove_link(&path, |target| plan.layout.marks(&plan.sandbox, &path, target)).is_some()
}

fn report_if_refused(plan: &Plan, finder: &Finder<'_>, inside: &Path, need: Need) -> bool {
    let is_pinned = || {
        let is_mounted = plan.means.namespaces && plan.layout.at(inside).is_some();
        is_mounted && plan.layout.cover_above(inside).is_some_and(|(_, above)| above.can_be_written())
    };
    if let Some(on_host) = refused(plan, finder, inside, need) {
        report(plan, if need == Need::Look { Access::Read } else { Access::Write }, &on_host);
    } else if need == Need::Remove && is_pinned() {
        let why = "cannot be moved or removed, as it is or holds a path that is protected or has a grant of its own";
        report_as(plan, Access::Write, &plan.layout.outside(inside), why);
    } else {
        return false;
    }
    true
}

/// The host's path that is meant by one inside, if the call would have worked there and will not here.
fn refused(plan: &Plan, finder: &Finder<'_>, inside: &Path, need: Need) -> Option<PathBuf> {
    let layout = &plan.layout;
    let is_shown = || {
        layout.at(inside).is_some() || layout.beneath(inside).next().is_some() || inside.parent().is_none()
    };
    let on_host = match layout.cover(inside) {
        // Python tries this for each module that has no cache, and does without.
        Some((_, Content::Bind(Bind { is_optional: true, .. })))
            if inside.iter().any(|name| name == "__pycache__") =>
        {
            return None;
        }
        Some((top, Content::Bind(_))) if need == Need::Connect && !refuses_sockets(plan, top) => return None,
        Some((_, Content::Bind(Bind { is_writable: false, .. }))) if need != Need::Look => {
            layout.on_host(inside)?
        }
        None | Some((_, Content::Skeleton | Content::Text(_))) => {
            if need == Need::Look && is_shown() {
                return None;
            }
            layout.outside(inside)
        }
        // What is missing from a private folder may be the host's file of that name.
        Some((_, Content::Scratch)) if need == Need::Look && !finder.exists(inside) => {
            let in_home = inside.strip_prefix(&plan.home).ok();
            in_home
                .zip(plan.sandbox.policy.home())
                .map_or(inside.to_owned(), |(rest, home)| home.as_std_path().join(rest))
        }
        _ => return None,
    };
    let exists = on_host.symlink_metadata().is_ok();
    let could_be_made = || !exists && on_host.parent().is_some_and(Path::is_dir);
    let would_work = match need {
        Need::Look | Need::Change | Need::Remove | Need::Connect => exists,
        // `mkdir -p` would pass over a folder that the host has, and here has to make it.
        Need::Make => {
            could_be_made()
                || (on_host.is_dir()
                    && plan.means.namespaces
                    && !is_shown()
                    && layout.on_host(inside).is_none())
        }
        Need::MakeOrChange => exists || could_be_made(),
    };
    would_work.then_some(on_host)
}

/// Landlock's rights reach down through mounts, so a read-only one within a writable one has them all.
fn refuses_sockets(plan: &Plan, top: &Path) -> bool {
    let mut above = top.ancestors().filter_map(|above| plan.layout.at(above));
    plan.means.landlock >= HOLDS_SOCKETS && !above.any(Content::can_be_written)
}

/// Reports a path that the mounts refuse. The policy may grant it all the same: it is then protected, or in a place
/// that the sandbox keeps private.
pub(super) fn report(plan: &Plan, access: Access, on_host: &Path) {
    let why = match access {
        Access::Read => "is hidden under a grant that does not name it",
        Access::Write => "is writable only under a grant that names it exactly",
    };
    report_as(plan, access, on_host, why);
}

/// `why` is said only of a path that the policy grants.
fn report_as(plan: &Plan, access: Access, on_host: &Path, why: &str) {
    let (path, referee) = (&plan.sandbox.as_seen(on_host), &plan.sandbox.referee);
    let (verdict, text) = (plan.sandbox.policy.path(access, path), path.to_string_lossy().into_owned());
    let request = match access {
        Access::Read => Request::Read(text.as_str().into()),
        Access::Write => Request::Write(text.as_str().into()),
    };
    match verdict.decision() {
        Decision::Deny => drop(referee.settle(&request, &verdict)),
        Decision::Escalate => {
            let Ruling { layer, rule, reason, .. } = verdict.to_ruling();
            referee.refuse(
                request,
                &layer,
                rule,
                format!("{reason} (no view covers it, so no one is asked)"),
            );
        }
        Decision::Allow => referee.refuse(request, "sandbox", None, format!("{text} {why}")),
    }
}
