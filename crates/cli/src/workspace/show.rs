//! Results as text for a person.

use std::fmt::{self, Display, Formatter};

use bailiwick_host::workspace::{Explanation, Listing, Scaffolded, User, Uses};
use bailiwick_manifest::Setting;
use bailiwick_resolve::{Ceiling, Kind};
use serde_json::Value;

use super::diagnostics::shorten;
use crate::context::Context;

/// The most characters that a value or a description gets in a table.
const WIDEST: usize = 60;
const MOST_OF_A_KIND: usize = 20;

pub(super) struct Shown<'a, T>(pub(super) &'a Context, pub(super) &'a T);

/// Writes rows under a heading with their columns lined up, or nothing if there are none.
fn table<const N: usize>(
    out: &mut Formatter<'_>,
    heading: &str,
    rows: impl IntoIterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = rows.into_iter().collect();
    let mut widths = [0; N];
    for row in &rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    let indent = if heading.is_empty() { "" } else { "  " };
    let mut text =
        if rows.is_empty() || heading.is_empty() { String::new() } else { format!("\n{heading}\n") };
    for row in rows {
        let line: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.chars().count() + 2)))
            .collect();
        text.extend([indent, line.trim_end(), "\n"]);
    }
    out.write_str(&text)
}

/// One line of at most [`WIDEST`] characters.
fn brief(text: &str) -> String {
    let mut letters = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let start: String = letters.by_ref().filter(|letter| !letter.is_control()).take(WIDEST).collect();
    if letters.next().is_some() { start + "…" } else { start }
}

fn title(listing: &Listing) -> String {
    listing
        .version
        .as_ref()
        .map_or_else(|| listing.name.clone(), |version| format!("{}@{version}", listing.name))
}

impl<T> Shown<'_, T> {
    fn path(&self, file: &str) -> String {
        shorten(self.0, file)
    }

    fn headline(&self, out: &mut Formatter<'_>, listing: &Listing) -> fmt::Result {
        writeln!(out, "{} {} ({}) {}", listing.kind, title(listing), listing.tier, self.path(&listing.path))
    }

    fn files(&self, out: &mut Formatter<'_>, heading: &str, listings: &[Listing]) -> fmt::Result {
        table(out, heading, listings.iter().map(|each| self.file(each)))
    }

    fn file(&self, listing: &Listing) -> [String; 3] {
        [format!("{} {}", listing.kind, title(listing)), listing.tier.to_string(), self.path(&listing.path)]
    }

    /// What an agent gets: the first few of each kind.
    fn resources(&self, out: &mut Formatter<'_>, listings: &[Listing]) -> fmt::Result {
        let rows = listings.chunk_by(|one, next| one.kind == next.kind).flat_map(|of_a_kind| {
            let more = |rest| [format!("and {rest} more"), String::new(), "(--json has all)".to_owned()];
            let rest = of_a_kind.len().checked_sub(MOST_OF_A_KIND).filter(|rest| *rest > 0);
            of_a_kind.iter().take(MOST_OF_A_KIND).map(|each| self.file(each)).chain(rest.map(more))
        });
        table(out, "Gets", rows)
    }

    fn setting(&self, label: &str, Setting { value, origin, .. }: &Setting) -> [String; 3] {
        let value = value.as_str().map_or_else(|| brief(&value.to_string()), brief);
        [label.to_owned(), value, format!("{}:{}", self.path(origin.file()), origin.position().0)]
    }
}

impl Display for Shown<'_, Scaffolded> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Scaffolded { created, kept, .. } = self.1;
        let files =
            created.iter().map(|path| ("created", path)).chain(kept.iter().map(|path| ("kept", path)));
        table(out, "", files.map(|(outcome, path)| [outcome.to_owned(), self.path(path.as_str())]))
    }
}

impl Display for Shown<'_, Vec<Listing>> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let row = |each: &Listing| {
            let about = if each.broken {
                "(has errors: run `bailiwick check`)"
            } else {
                each.description.as_deref().unwrap_or_default()
            };
            [each.kind.to_string(), title(each), each.tier.to_string(), brief(about)]
        };
        table(out, "", self.1.iter().map(row))
    }
}

impl Display for Shown<'_, Explanation> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Explanation {
            winner,
            shadows,
            passed_over,
            bases,
            value,
            origins,
            resources,
            prose,
            ceilings,
            ..
        } = self.1;
        self.headline(out, winner)?;
        winner.description.iter().try_for_each(|description| writeln!(out, "{description}"))?;
        self.files(out, "The pin passes over a nearer tier", passed_over)?;
        self.files(out, "Shadows", shadows)?;
        self.files(out, "Extends", bases)?;
        let with_replaced = |setting: &Setting| {
            let replaced = setting.replaces.iter().map(|farther| self.setting("  replaces", farther));
            std::iter::once(self.setting(&setting.key, setting)).chain(replaced).collect::<Vec<_>>()
        };
        table(out, "Values", origins.iter().flat_map(with_replaced))?;
        self.resources(out, resources)?;
        table(
            out,
            "Prose, farthest first",
            prose.iter().map(|each| [each.tier.to_string(), brief(&each.text), self.path(&each.file)]),
        )?;
        if winner.kind == Kind::Agent {
            table(out, "Grants", value.get("policy").into_iter().flat_map(rules))?;
        }
        let of_ceiling = |ceiling: &Ceiling| {
            let document = serde_json::to_value(&ceiling.layer.document).unwrap_or_default();
            rules(&document)
                .into_iter()
                .map(|[list, rule]| [list, rule, self.path(&ceiling.layer.name)])
                .collect::<Vec<_>>()
        };
        table(out, "Ceilings", ceilings.iter().flat_map(of_ceiling))
    }
}

/// A row for each rule of a policy.
fn rules(policy: &Value) -> Vec<[String; 2]> {
    let mut rows = Vec::new();
    for (block, lists) in policy.as_object().into_iter().flatten() {
        for (list, value) in lists.as_object().into_iter().flatten() {
            let all = value
                .as_array()
                .filter(|all| !all.is_empty())
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            let text = |rule: &Value| rule.as_str().map_or_else(|| rule.to_string(), str::to_owned);
            rows.extend(all.iter().map(|rule| [format!("{block}.{list}"), text(rule)]));
        }
    }
    rows
}

impl Display for Shown<'_, Uses> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Uses { subject, used_by, overrides, unknown, .. } = self.1;
        let row = |user: &User| [user.workspace.clone(), format!("{} {}", user.kind, user.name)];
        self.headline(out, subject)?;
        table(out, "Used by", used_by.iter().map(row))?;
        if used_by.is_empty() {
            writeln!(out, "\nNothing uses it")?;
        }
        for copy in overrides {
            let heading =
                format!("Overridden in {} by {} ({})", copy.workspace, self.path(&copy.path), copy.tier);
            let unused =
                copy.used_by.is_empty().then(|| ["nothing uses that copy".to_owned(), String::new()]);
            table(out, &heading, copy.used_by.iter().map(row).chain(unused))?;
        }
        table(out, "Not known, as these have errors", unknown.iter().map(row))
    }
}
