//! Regular rules in Cedar. Its time grows with the number of policies, so the fastest encoding has two, and keeps
//! the rules in sets: a request brings the few rules that could match its path.

use bench_harness::Race;
use cedar_policy::{
    Authorizer, Context, Decision, Entities, EntityUid, PolicySet, Request, RestrictedExpression,
};
use serde_json::json;

use crate::paths::Draw;

const POLICIES: &str =
    "permit(principal, action, resource) when { principal.allow.containsAny(context.keys) };
    forbid(principal, action, resource) when { principal.deny.containsAny(context.keys) };";

fn request(agent: &EntityUid, path: &str) -> Request {
    let folders = path.match_indices('/').map(|(at, _)| format!("{}/**", path.split_at(at).0));
    let (name, extension) = (path.rsplit('/').next().unwrap(), path.rsplit('.').next().unwrap());
    let keys = folders.chain([path.to_owned(), format!("**/{name}"), format!("**/*.{extension}")]);
    let keys = RestrictedExpression::new_set(keys.map(RestrictedExpression::new_string));
    let context = Context::from_pairs([("keys".to_owned(), keys)]).unwrap();
    Request::new(agent.clone(), agent.clone(), agent.clone(), context, None).unwrap()
}

/// Counts the requests that it allows.
fn counter(draw: &Draw) -> impl Fn() -> usize {
    let (work, policies) = (&draw.work, POLICIES.parse::<PolicySet>().unwrap());
    let agent: EntityUid = r#"Agent::"a""#.parse().unwrap();
    let entity = json!({"uid": {"type": "Agent", "id": "a"}, "attrs": {"allow": work.allow, "deny": work.deny}, "parents": []});
    let (entities, authorizer) =
        (Entities::from_json_value(json!([entity]), None).unwrap(), Authorizer::new());
    let allows = move |path: &&String| {
        authorizer.is_authorized(&request(&agent, path), &policies, &entities).decision() == Decision::Allow
    };
    work.paths.iter().for_each(|path| assert_eq!(draw.ours(path), allows(&path), "{path}"));
    move || work.paths.iter().filter(&allows).count()
}

pub(crate) fn enter<'a>(race: Race<'a>, draws: &'a [Draw]) -> Race<'a> {
    let counters: Vec<_> = draws.iter().map(counter).collect();
    race.entry("Cedar", move || counters.iter().map(|count| count()).sum::<usize>())
}
