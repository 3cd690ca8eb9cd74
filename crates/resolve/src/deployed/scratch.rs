//! A workspace over a copy of its data lies at another path, where rules that name its real one would miss.

use std::collections::HashMap;

use bailiwick_policy::{Anchors, Document, FsBlock, Grant, Layer, Policy, escape_path};
use camino::{Utf8Path, Utf8PathBuf};

use crate::{Tier, Tiers};

/// A name that no rule has, so that only a rule made for it matches it.
const PROBE: &str = "bailiwick-probe";

impl Tiers {
    /// `layer`, with what its path rules say of the workspace's own folder said of the folder given to
    /// [`Tiers::with_data`] too. Its relative rules start at `root`, or else at the workspace, and `~/` at `home`.
    pub fn following_data(
        &self,
        mut layer: Layer,
        root: Option<&Utf8Path>,
        home: Option<&Utf8Path>,
    ) -> Layer {
        let folders = self.home().zip(self.folder(Tier::Project)).filter(|(own, copy)| own != copy);
        let (Some((own, copy)), Some(fs)) = (folders, &mut layer.document.fs) else { return layer };
        let (real, root) =
            (own.canonicalize_utf8().unwrap_or_else(|_| own.to_owned()), root.filter(|root| *root != copy));
        let mut moved = Move {
            anchors: Anchors::new(root.unwrap_or(&real)).with_optional_home(home),
            is_rooted_in_copy: root.is_none(),
            spellings: [real, own.to_owned()],
            copy,
            probes: HashMap::new(),
        };
        for grant in [&mut fs.read, &mut fs.write] {
            if let Some(Grant::Only(rules)) = grant {
                moved.extend(&mut rules.0, false);
            }
        }
        for rules in [&mut fs.deny.any, &mut fs.deny.write, &mut fs.escalate.any, &mut fs.escalate.write] {
            moved.extend(&mut rules.0, true);
        }
        layer
    }
}

struct Move<'a> {
    /// Where the rules start when the workspace is in its own folder.
    anchors: Anchors,
    is_rooted_in_copy: bool,
    /// The workspace's real path, and the one by which it was reached.
    spellings: [Utf8PathBuf; 2],
    copy: &'a Utf8Path,
    /// For the start of a rule, a policy that grants [`PROBE`] in each folder which that matches.
    probes: HashMap<String, Option<Policy>>,
}

impl Move<'_> {
    fn extend(&mut self, rules: &mut Vec<String>, restrict: bool) {
        for written in rules.clone() {
            let (mark, rule) = written.strip_prefix('!').map_or(("", &*written), |rule| ("!", rule));
            let is_wide = restrict == mark.is_empty();
            let counterparts =
                alternatives(rule).into_iter().flat_map(|rule| self.counterparts(&rule, is_wide));
            rules.extend(counterparts.map(|rule| format!("{mark}{rule}")));
        }
    }

    fn counterparts(&mut self, rule: &str, is_wide: bool) -> Vec<String> {
        let is_relative = self.is_rooted_in_copy && !rule.starts_with(['/', '~']);
        if is_relative && !climbs(rule) {
            return Vec::new();
        }
        let ([real, _], copy) = (&self.spellings, escape_path(self.copy.as_str()));
        // What lies around the workspace has not moved.
        let around = is_relative.then(|| format!("{}/{rule}", escape_path(real.as_str())));
        self.parts_within(rule, is_wide).iter().map(|part| format!("{copy}/{part}")).chain(around).collect()
    }

    /// What `rule` matches within the workspace's own folder, as patterns from there.
    fn parts_within(&mut self, rule: &str, is_wide: bool) -> Vec<String> {
        let (rule, spellings) = (rule.trim_end_matches('/'), self.spellings.clone());
        let covers_beneath = is_wide || rule.ends_with("**") || !rule.contains(['*', '?', '[', '{']);
        let mut above = spellings.iter().flat_map(|own| own.ancestors());
        if covers_beneath && above.any(|folder| self.matches(rule, folder)) {
            return vec!["**".to_owned()];
        }
        let splits = rule.match_indices('/').filter_map(|(at, _)| rule.get(..at).zip(rule.get(at + 1..)));
        splits
            .filter(|(start, rest)| !climbs(rest) && spellings.iter().any(|own| self.matches(start, own)))
            .map(|(start, rest)| if start.ends_with("**") { format!("**/{rest}") } else { rest.to_owned() })
            .collect()
    }

    /// The policy engine is asked, so that a pattern means here what it does there.
    fn matches(&mut self, pattern: &str, folder: &Utf8Path) -> bool {
        let probe = self.probes.entry(pattern.to_owned()).or_insert_with(|| {
            let fs = FsBlock {
                read: Some([format!("{pattern}/{PROBE}")].into_iter().collect()),
                ..FsBlock::default()
            };
            Policy::new(Layer::new("", Document { fs: Some(fs), ..Document::default() }), &self.anchors).ok()
        });
        probe.as_ref().is_some_and(|policy| policy.read(&folder.join(PROBE)).is_allowed())
    }
}

fn climbs(rule: &str) -> bool {
    rule.split('/').any(|name| name == "..")
}

/// Spells out the first `{a/b,c}` that has a slash in it, as the workspace's path may end there.
fn alternatives(rule: &str) -> Vec<String> {
    let expand = |(at, _)| {
        let (before, (choices, after)) = (rule.get(..at)?, rule.get(at + 1..)?.split_once('}')?);
        let is_wanted = choices.contains('/') && !choices.contains('{');
        is_wanted.then(|| choices.split(',').map(|choice| [before, choice, after].concat()).collect())
    };
    rule.match_indices('{').find_map(expand).unwrap_or_else(|| vec![rule.to_owned()])
}
