use bailiwick_manifest::{
    Agent, Defaults, DeliverableSpec, Eval, Flow, Identity, Manifest, Merged, Report, Skill, Tool,
    read_policy,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::FULL_MANIFEST;

const MARKDOWN: &str = "---\nagent: a\ndescription: é: b\ntools: a, b\nbase: https://h\ntimezone: +1\n---\n1. [[a]] - x\n  retry: 1\n## c\ntask: t\nexpect:\n- file: f\n";
const SCRAPS: [&str; 22] = [
    "", "\n", "\r", "\t", "é", ": ", "- ", "[", "]", "{", "}", "\"", "'", "&a ", "*a", "!", "<<: ", "${",
    "---\n", "```\n", "#", "\u{2028}",
];

fn damaged(text: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec((any::<Index>(), 0..6_usize, select(&SCRAPS[..])), 1..4).prop_map(move |edits| {
        edits.into_iter().fold(text.to_owned(), |mut text, (at, length, scrap)| {
            let start = text.floor_char_boundary(at.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + length), scrap);
            text
        })
    })
}

fn is_explained<T>(report: &Report<T>) -> bool {
    report.value.is_some() != report.diagnostics.iter().any(|diagnostic| diagnostic.is_error())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_manifest_gives_a_value_or_an_error_and_keeps_its_identity(text in damaged(FULL_MANIFEST)) {
        let (report, identity) = (Manifest::read("m", &text), Identity::of(&text));
        prop_assert!(is_explained(&report));
        if let Some(manifest) = report.value {
            prop_assert_eq!(identity.slug.as_ref(), Some(&manifest.metadata().slug));
            prop_assert_eq!(identity.version.as_ref(), Some(&manifest.metadata().version));
            Merged::new(manifest.into(), Vec::new()).unwrap().rehearse();
        }
    }

    #[test]
    fn damaged_markdown_gives_a_value_or_an_error(text in damaged(MARKDOWN)) {
        prop_assert!(is_explained(&Defaults::read("f", &text)) && is_explained(&Agent::read("f", &text)));
        prop_assert!(is_explained(&Skill::read("f", &text)) && is_explained(&Tool::read("f", &text)));
        prop_assert!(is_explained(&Flow::read("f", &text)) && is_explained(&Eval::read("f", &text)));
        prop_assert!(is_explained(&read_policy("f", &text)) && is_explained(&DeliverableSpec::read("f", &text)));
    }
}
