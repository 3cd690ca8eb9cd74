//! Tells the host of the refusals that the kernel makes alone, by a mount, Landlock, a private network or a limit.
//!
//! The kernel reports no failed call to a user, so the filter stops the calls that could be refused, and what will
//! become of each is worked out from the layout. Every call then goes on: nothing here decides, and a process that
//! misleads it only spoils a report.

mod calls;
pub(super) mod limits;
pub(super) mod loopback;

use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Decision, Request};

use self::calls::{Attempt, Need};
pub(super) use self::calls::{CHANGES, LOOKS, OPENS};
use super::finder::Finder;
use super::layout::{Bind, Content};
use super::plan::Plan;
use crate::Watch;

/// Reports what the stopped call is about to be refused.
pub(super) fn observe(plan: &Plan, finder: &Finder<'_>) {
    for Attempt { path, follows_link, need } in calls::attempts(finder.notification) {
        if (need == Need::Look && plan.watch < Watch::Everything) || finder.is_plainly_open(&path) {
            continue;
        }
        let inside = finder.resolve(&path, follows_link);
        if let Some(on_host) = refused(plan, finder, &inside, need) {
            return report(plan, if need == Need::Look { Access::Read } else { Access::Write }, &on_host);
        }
    }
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
        Need::Look | Need::Change => exists,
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

/// Reports a path that the mounts refuse. The policy may grant it all the same: it is then protected, or in a place
/// that the sandbox keeps private.
pub(super) fn report(plan: &Plan, access: Access, on_host: &Path) {
    let path = &plan.sandbox.as_seen(on_host);
    let (verdict, text) = (plan.sandbox.policy.path(access, path), path.to_string_lossy().into_owned());
    let (request, reason) = match access {
        Access::Read => {
            (Request::Read(text.as_str().into()), "is hidden under a grant that does not name it")
        }
        Access::Write => {
            (Request::Write(text.as_str().into()), "is writable only under a grant that names it exactly")
        }
    };
    match verdict.decision() {
        Decision::Deny => drop(plan.sandbox.referee.settle(&request, &verdict)),
        _ => plan.sandbox.referee.refuse(request, "sandbox", None, format!("{text} {reason}")),
    }
}
