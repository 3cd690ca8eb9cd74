//! The index against plain globset, and the laws of order and narrowing.

use bailiwick_policy::{Access, Coverage, Decision, Request};
use globset::GlobBuilder;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{layer, policy, seeded};

fn path() -> impl Strategy<Value = String> {
    prop::collection::vec(select(&["a", "b", "ab", "ba", "aba", "a.x", ".x", "c"][..]), 1..5)
        .prop_map(|names| names.join("/"))
}

fn glob() -> impl Strategy<Value = String> {
    let segment = select(
        &[
            "a", "b", "ab", ".x", "*", "**", "a*", "*a", "a*a", "*.x", "*b*", "?", "?b*", "[ab]", "[!a]a",
            "{a,c}", "{b*,*.x}",
        ][..],
    );
    (select(&["", "", "", "./"][..]), prop::collection::vec(segment, 1..4))
        .prop_map(|(start, segments)| start.to_owned() + &segments.join("/"))
}

fn list(rule: impl Strategy<Value = String>) -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(
        (prop::bool::weighted(0.2), rule).prop_map(|(not, rule)| if not { format!("!{rule}") } else { rule }),
        0..4,
    )
}

/// What a rule means, said with globset and with no index.
mod model {
    use super::GlobBuilder;

    fn glob(pattern: &str, path: &str) -> bool {
        let matches = GlobBuilder::new(pattern)
            .literal_separator(true)
            .build()
            .unwrap()
            .compile_matcher()
            .is_match(path);
        matches || pattern.strip_suffix("/**").is_some_and(|folder| glob(folder, path))
    }

    fn narrow(rule: &str, path: &str) -> bool {
        let rule = rule.trim_start_matches("./");
        glob(rule, path) || (!rule.contains(['*', '?', '[']) && glob(&format!("{rule}/**"), path))
    }

    fn wide(rule: &str, path: &str) -> bool {
        let start = if rule.contains('/') { "" } else { "**/" };
        glob(&format!("{start}{}/**", rule.trim_start_matches("./")), path)
    }

    fn split(list: &[String]) -> (Vec<&str>, Vec<&str>) {
        let exceptions = list.iter().filter_map(|rule| rule.strip_prefix('!')).collect();
        (list.iter().map(String::as_str).filter(|rule| !rule.starts_with('!')).collect(), exceptions)
    }

    pub(super) fn grants(list: &[String], path: &str) -> bool {
        let (rules, exceptions) = split(list);
        rules.iter().any(|rule| narrow(rule, path)) && !exceptions.iter().any(|rule| wide(rule, path))
    }

    pub(super) fn restricts(list: &[String], path: &str) -> bool {
        let (rules, exceptions) = split(list);
        let lifts = |rule: &str, level: &str| {
            narrow(rule, level) || (!rule.contains('/') && glob(&format!("**/{rule}"), level))
        };
        // A rule that is only `**` matches the root too, where only its like can lift it.
        let is_all = |rule: &&str| rule.trim_start_matches("./").split('/').all(|segment| segment == "**");
        let mut levels = camino::Utf8Path::new(path)
            .ancestors()
            .map(camino::Utf8Path::as_str)
            .filter(|level| !level.is_empty());
        (rules.iter().any(is_all) && !exceptions.iter().any(is_all))
            || levels.any(|level| {
                rules.iter().any(|rule| wide(rule, level))
                    && !exceptions.iter().any(|rule| lifts(rule, level))
            })
    }
}

fn choice(rules: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(rules).prop_map(str::to_owned)
}

fn block<S: Strategy<Value = String>>(
    grants: &'static [&'static str],
    rule: impl Fn() -> S,
) -> impl Strategy<Value = Value> {
    let grant = || {
        (0..4_usize, list(rule())).prop_map(|(kind, rules)| {
            [None, Some(json!(true))].into_iter().nth(kind).unwrap_or(Some(json!(rules)))
        })
    };
    let lists = (list(rule()), list(rule()), prop::bool::weighted(0.2), prop::bool::weighted(0.3));
    ([grant(), grant()], lists).prop_map(move |(given, (mut deny, mut escalate, asks, only_writes))| {
        [&mut deny, &mut escalate].into_iter().for_each(|list| list.truncate(2));
        let mut block =
            json!({"deny": deny, "escalate": escalate, "otherwise": if asks { "escalate" } else { "deny" }});
        if only_writes && grants.len() == 2 {
            block["escalate"] = json!({"write": escalate});
        }
        grants
            .iter()
            .zip(given)
            .filter_map(|(name, grant)| Some((name, grant?)))
            .for_each(|(name, grant)| block[name] = grant);
        block
    })
}

fn document() -> impl Strategy<Value = Value> {
    let path_rule =
        || (select(&["", "", "", "/", "/w/"][..]), glob()).prop_map(|(start, glob)| start.to_owned() + &glob);
    let blocks = (
        block(&["read", "write"], path_rule),
        block(&["allow"], || choice(&["*", "a.x", "*.a.x", "b.a.x:1", "10.0.0.0/8", "10.0.0.1:2"])),
        block(&["allow"], || {
            choice(&["*", "git *", "git push*", "git push -f", "rm -rf *", "rm *", "ls", "env *"])
        }),
        block(&["allow"], || choice(&["*", "a", "a.*", "*.b"])),
    );
    blocks.prop_map(
        |(fs, network, proc, tools)| json!({"fs": fs, "network": network, "proc": proc, "tools": tools}),
    )
}

fn requests(paths: &[String]) -> Vec<Request> {
    let lines = [
        "git push --force",
        "git push $x",
        "git log | ls",
        "env rm -fr a",
        "rm a",
        "$x",
        "ls > $x",
        "ls > a/b",
        "A=1",
    ];
    let paths = paths.iter().flat_map(|path| [path.clone(), format!("/{path}")]);
    (paths.flat_map(|path| [Request::Read(path.clone().into()), Request::Write(path.into())]))
        .chain(
            ["a.x:1", "b.a.x:1", "b.a.x:2", "10.0.0.1:2", "c.x:1"].map(|host| Request::Connect(host.into())),
        )
        .chain(lines.map(|line| Request::Shell(line.into())))
        .chain(["a", "a.b", "c"].map(|tool| Request::Tool(tool.into())))
        .collect()
}

fn reorder(value: &mut Value, turn: usize) {
    match value {
        Value::Object(map) => map.values_mut().for_each(|value| reorder(value, turn)),
        Value::Array(rules) if !rules.is_empty() => {
            let length = rules.len();
            rules.reverse();
            rules.rotate_left(turn % length);
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_index_agrees_with_globset(lists in [list(glob()), list(glob()), list(glob())], paths in prop::collection::vec(path(), 6)) {
        let [read, deny, escalate] = &lists;
        let policy = policy(json!({"fs": {"read": read, "deny": deny, "escalate": escalate}}));
        for path in &paths {
            let wanted = match () {
                () if model::restricts(deny, path) => Decision::Deny,
                () if model::restricts(escalate, path) => Decision::Escalate,
                () if model::grants(read, path) => Decision::Allow,
                () => Decision::Deny,
            };
            for spelling in [path.clone(), format!("/w//{path}"), format!("/v/../w/z/../{path}/.")] {
                prop_assert_eq!(policy.read(&spelling).decision(), wanted, "{}", spelling);
            }
        }
    }

    #[test]
    fn no_narrowing_widens(base in document(), narrowing in document(), paths in prop::collection::vec(path(), 8)) {
        let wider = policy(base);
        let narrower = wider.narrow(layer(narrowing)).unwrap();
        for request in requests(&paths) {
            prop_assert!(narrower.decide(&request).decision() >= wider.decide(&request).decision(), "{}", request);
        }
    }

    #[test]
    fn rule_order_never_matters(written in document(), turn in 0..4_usize, paths in prop::collection::vec(path(), 8)) {
        let mut reordered = written.clone();
        reorder(&mut reordered, turn);
        let (one, other) = (policy(written), policy(reordered));
        prop_assert_eq!(one.digest(), other.digest());
        for request in requests(&paths) {
            prop_assert_eq!(one.decide(&request).decision(), other.decide(&request).decision(), "{}", request);
        }
    }

    #[test]
    fn what_is_said_of_a_folder_holds_for_each_path_in_it(base in document(), narrowing in prop::option::of(document()), paths in prop::collection::vec(path(), 12)) {
        let policy = narrowing.into_iter().fold(policy(base), |policy, narrowing| policy.narrow(layer(narrowing)).unwrap());
        let regions = policy.regions();
        for path in paths.iter().flat_map(|path| [format!("/w/{path}"), format!("/{path}")]).map(camino::Utf8PathBuf::from) {
            let region = regions.iter().rfind(|region| path.starts_with(&region.path)).unwrap();
            for (access, by_region) in [(Access::Read, region.read), (Access::Write, region.write)] {
                let decision = policy.path(access, &path).decision();
                for coverage in path.ancestors().map(|folder| policy.beneath(access, folder)).chain([by_region]) {
                    prop_assert!(coverage != Coverage::Allowed || decision == Decision::Allow, "{:?} {}", access, path);
                    prop_assert!(coverage != Coverage::Denied || decision == Decision::Deny, "{:?} {}", access, path);
                }
            }
        }
    }
}
