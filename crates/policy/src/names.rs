//! Rules over plain names: tools and environment variables.

use crate::affix::{AffixIndex, SetId};
use crate::finding::Unreadable;
use crate::lists::{Breadth, Catalogue, Hits, Mark, Outcome, Terms};
use crate::wildcard::Wildcard;
use crate::{Block, braces};

#[derive(Debug)]
pub(crate) struct NameRules {
    pub(crate) terms: Terms,
    index: AffixIndex<(Wildcard, Mark)>,
    set: SetId,
}

impl NameRules {
    pub(crate) fn new(
        catalogue: &mut Catalogue,
        name: &'static str,
        block: Option<&Block>,
        unmentioned: Breadth,
    ) -> Self {
        let mut index = AffixIndex::new();
        let set = index.new_set();
        let terms = catalogue.block(name, block, unmentioned, &mut |text, mark| {
            for wildcard in parse(text, mark.permits())? {
                if let Some(entries) = index.entries(set, wildcard.prefix(), std::iter::empty()) {
                    entries.push((wildcard, mark));
                }
            }
            Ok(())
        });
        Self { terms, index, set }
    }

    pub(crate) fn hits(&self, name: &str) -> Hits {
        let mut hits = Hits::NONE;
        self.index.visit(self.set, name.as_bytes(), |(wildcard, mark)| {
            if wildcard.matches(name.as_bytes()) {
                hits.add(*mark);
            }
        });
        hits
    }

    pub(crate) fn judge(&self, name: &str) -> Outcome {
        self.terms.judge(&self.hits(name))
    }
}

pub(crate) fn parse(text: &str, permits: bool) -> Result<Vec<Wildcard>, Unreadable> {
    let mut wildcards = Vec::new();
    for glob in braces::expand(text)? {
        if glob.contains(|character: char| character.is_whitespace() || "[](),".contains(character)) {
            let fix = "write one name a rule, such as `github.*`; `*`, `?` and `{a,b}` are the wildcards";
            return Err(Unreadable::new("a name holds no space, comma or bracket", fix));
        }
        let wildcard = Wildcard::parse(&glob);
        // Restricting `github` must not load and then match none of `github`'s tools.
        if !permits && wildcard.is_literal() {
            wildcards.push(Wildcard::parse(&format!("{glob}.*")));
        }
        wildcards.push(wildcard);
    }
    Ok(wildcards)
}
