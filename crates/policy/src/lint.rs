//! Rules that load, but do not do what their author meant.
//!
//! Whether one rule covers another is asked of the engine itself, with a *sample*: a request that spells the
//! rule, with text that only a wildcard can match in place of each wildcard.

use camino::Utf8PathBuf;

use crate::commands::rule::{self as command_rule, STAR};
use crate::commands::{Argument, Command};
use crate::hosts::rule::{self as host_rule, Target};
use crate::hosts::{Endpoint, Host};
use crate::layer::{Compiled, Role};
use crate::lists::{Hits, List, Mark, split_exception};
use crate::paths::LinkTargets;
use crate::paths::pattern::{self, Segment};
use crate::policy::bytes;
use crate::{Anchors, Block, Document, Finding, FsBlock, Layer, Rule, RuleKey, names};

/// Commands that run whatever stands in place of `*`.
const ANY_COMMAND: &str = "bash *,sh *,zsh *,dash *,ksh *,fish -c *,pwsh -c *,source *,. *,python -c *,python3 -c *,\
    node -e *,bun -e *,deno eval *,perl -e *,ruby -e *,php -r *,lua -e *,awk *,gawk *,npx *,bunx *,uvx *,npm exec *,\
    pnpm exec *,pnpm dlx *,yarn dlx *,yarn exec *,uv run *,poetry run *,bundle exec *,setsid *,watch *,busybox *";

impl Document {
    /// The rules that cannot be read, then those that can never match, that a deny wholly covers, or that amount
    /// to any command. It does not touch the disk; see also [`OnDisk::linked_grants`](crate::OnDisk::linked_grants).
    pub fn check(&self) -> Vec<Finding> {
        let anchors = Anchors::new("/\0/\0/\0/\0/root").with_home("/\0home");
        let (layer, mut findings) =
            Compiled::leniently(Layer::new("", self.clone()), &anchors, Role::Base, &LinkTargets::new());
        let unreadable: foldhash::HashSet<_> = findings.iter().map(|finding| finding.key).collect();
        let linter = Linter::new(&layer);
        let rules = layer.rules.iter().filter(|rule| !unreadable.contains(&rule.key()));
        findings.extend(rules.filter_map(|rule| linter.lint(rule)).collect::<Vec<_>>());
        findings.extend(linter.any_command());
        findings
    }
}

struct Linter<'a> {
    layer: &'a Compiled,
    /// The lists, as block and name, that hold a rule which is no exception.
    with_rules: Vec<(&'static str, &'static str)>,
    /// The exceptions to its deny lists. Only so many are looked at, to keep linting linear.
    reopening: Vec<&'a Rule>,
}

impl<'a> Linter<'a> {
    fn new(layer: &'a Compiled) -> Self {
        let (exceptions, rules): (Vec<&Rule>, Vec<_>) =
            layer.rules.iter().partition(|rule| split_exception(rule.text()).1);
        let mut with_rules: Vec<_> = rules.iter().map(|rule| (rule.key().block, rule.key().list)).collect();
        with_rules.dedup();
        let reopening =
            exceptions.into_iter().filter(|rule| rule.key().list.starts_with("deny")).take(64).collect();
        Self { layer, with_rules, reopening }
    }

    fn lint(&self, rule: &Rule) -> Option<Finding> {
        let (key, (text, is_exception)) = (rule.key(), split_exception(rule.text()));
        let never = |why: &str, fix: &str| {
            Finding::warning(
                key,
                "rule-never-matches",
                format!("`{}` can never match: {why}", rule.text()),
                fix,
            )
        };
        if let Some((why, fix)) = misspelling(key, text) {
            return Some(never(why, fix));
        }
        if is_exception && !self.with_rules.contains(&(key.block, key.list)) {
            return Some(never(
                "it is an exception, and its list has no other rule",
                "move it to the list that it makes an exception to",
            ));
        }
        if key.list == "deny" && !is_exception {
            let denies_everything = key.block != "network" && matches!(text, "*" | "**");
            let message = format!("`{text}` denies everything, whatever is granted");
            return denies_everything.then(|| {
                Finding::warning(
                    key,
                    "denies-everything",
                    message,
                    "remove it: what is not granted is denied already",
                )
            });
        }
        let deny = self.covering_deny(rule)?;
        match (key.list, is_exception) {
            ("deny" | "deny.write", true) => Some(never(
                &format!(
                    "`{}` denies a folder above it, and an exception does not reopen what is inside one",
                    deny.text()
                ),
                "deny the folder's contents instead, as in `folder/*`",
            )),
            ("deny.write", false) | (_, true) => None,
            ("escalate" | "escalate.write", _) => {
                Some(never(&format!("`{}` denies all that it matches", deny.text()), "remove one of the two"))
            }
            _ => Some(Finding::warning(
                key,
                "grant-wholly-denied",
                format!("`{text}` grants nothing, because `{}` denies all that it matches", deny.text()),
                "remove it, or make the deny rule narrower",
            )),
        }
    }

    /// The deny rule that matches everything that `rule` does.
    fn covering_deny(&self, rule: &Rule) -> Option<&'a Rule> {
        let key = rule.key();
        let writes = key.list.ends_with("write");
        let denial = |hits: &Hits| hits.holds(List::Deny).or(hits.holds(List::DenyWrite).filter(|_| writes));
        let denials: Vec<_> = self.samples(rule, self.layer).iter().map(denial).collect::<Option<_>>()?;
        // The two ends of a range say nothing of its middle, unless one rule holds both.
        let first = denials
            .first()
            .filter(|&first| key.block != "network" || denials.iter().all(|other| other == first))?;
        let alone = self.as_only_grant(rule);
        let reopens = |exception: &&Rule| {
            let mut samples =
                self.samples(exception, self.layer).into_iter().zip(self.samples(exception, &alone));
            samples.any(|(whole, alone)| denial(&whole).is_none() && alone.holds(List::Grant).is_some())
        };
        let is_reopened =
            self.reopening.iter().filter(|exception| exception.key().block == key.block).any(reopens);
        self.layer.rule(*first).filter(|_| !is_reopened)
    }

    /// A layer that grants just what `rule` matches.
    fn as_only_grant(&self, rule: &Rule) -> Compiled {
        let grant = Some([rule.text()].into_iter().collect());
        let (mut document, block) =
            (Document::default(), Some(Block { allow: grant.clone(), ..Block::default() }));
        match rule.key().block {
            "fs" => document.fs = Some(FsBlock { read: grant, ..FsBlock::default() }),
            "network" => document.network = block,
            "proc" => document.proc = block,
            _ => document.tools = block,
        }
        Compiled::leniently(Layer::new("", document), &self.layer.anchors, Role::Base, &LinkTargets::new()).0
    }

    /// What in `layer` matches each of the rule's samples.
    fn samples(&self, rule: &Rule, layer: &Compiled) -> Vec<Hits> {
        let (text, _) = split_exception(rule.text());
        let by_name = |rules: &names::NameRules| {
            names::parse(text, true).iter().flatten().map(|name| rules.hits(&name.sample())).collect()
        };
        match rule.key().block {
            "fs" => self.path_samples(rule).iter().map(|path| layer.paths.hits(b"/", bytes(path))).collect(),
            "network" => host_samples(text).iter().map(|endpoint| layer.hosts.hits(endpoint)).collect(),
            "proc" => command_sample(text, layer).into_iter().collect(),
            "tools" => by_name(&layer.tools),
            _ => by_name(&layer.env),
        }
    }

    fn path_samples(&self, rule: &Rule) -> Vec<Utf8PathBuf> {
        let (text, exception) = split_exception(rule.text());
        let list = if matches!(rule.key().list, "read" | "write") { List::Grant } else { List::Deny };
        let mut samples = Vec::new();
        let _ = pattern::read(text, Mark { list, exception, rule: 0 }, &self.layer.anchors, &mut |pattern| {
            let (mut start, mut rest) = pattern.literal_prefix(&self.layer.anchors.root);
            if pattern.start == pattern::Start::AnyDepth {
                (start, rest) = (self.layer.anchors.root.join("\0"), &pattern.segments);
            }
            samples.extend(["", "\0/\0/\0"].map(|deep| {
                rest.iter().fold(start.clone(), |path, segment| match segment {
                    Segment::Name(name) => path.join(&**name),
                    Segment::Wild(test) => path.join(test.outline().sample()),
                    Segment::Deep => path.join(deep),
                })
            }));
        });
        samples
    }

    fn any_command(&self) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        for probe in ANY_COMMAND.split(',') {
            let Some(hits) = command_sample(probe, self.layer) else { continue };
            let grant =
                hits.holds(List::Grant).filter(|_| hits.restriction(List::Deny, List::Escalate).is_none());
            if let Some(rule) =
                grant.and_then(|grant| self.layer.rule(grant)).filter(|rule| rule.text().trim() != "*")
                && findings.iter().all(|finding| finding.key != rule.key())
            {
                let message = format!(
                    "`{}` amounts to any command, because `{probe}` runs whatever it is given",
                    rule.text()
                );
                findings.push(Finding::warning(
                    rule.key(),
                    "grants-any-command",
                    message,
                    "name the script or subcommand, as in `python manage.py *`",
                ));
            }
        }
        findings
    }
}

/// Why a rule that is written in some other tool's syntax matches nothing, and the fix.
fn misspelling(key: RuleKey, text: &str) -> Option<(&'static str, &'static str)> {
    let first = text.split_whitespace().next().unwrap_or_default();
    let has_wide_class =
        text.split('[').skip(1).any(|rest| rest.split(']').next().is_some_and(|class| !class.is_ascii()));
    // A script may be named `test:unit`, but no program, option or subcommand of these is.
    let is_colon_form = key.list == "allow"
        && text.ends_with(":*")
        && text.rsplit_once(' ').is_none_or(|(before, last)| {
            last.starts_with('-') || matches!(before, "git" | "npm" | "cargo" | "docker" | "go" | "gh")
        });
    Some(match key.block {
        "proc" if first.contains('=') && first != text => {
            ("assignments are judged apart from their command", "leave the assignment out")
        }
        "proc" if is_colon_form => ("its colon is part of a word", "write a space in place of the colon"),
        "proc" if text.contains(", ") && !text.contains(['\'', '"']) => {
            ("its comma is part of a word", "write each rule as an item of a list")
        }
        "fs" if text.contains(", ") => (
            "its comma and space are part of the path",
            "write each rule as an item of a list, or `{a,b}` with no space",
        ),
        "fs" if text.starts_with('$') && text.contains('/') => {
            ("variables are not expanded", "write the path, from the root, `/` or `~/`")
        }
        "fs" if text.starts_with('~') && !text.starts_with("~/") && text.contains('/') => {
            ("only `~/` stands for a home folder", "write the path in full")
        }
        "fs" if text.starts_with('^') || text.ends_with('$') => {
            ("a rule is a glob, not a regular expression", "use `*`, `**`, `?` and `{a,b}`")
        }
        "fs" if has_wide_class => (
            "a class matches only ASCII characters",
            "choose with braces, as in `{é,e}`, or escape the bracket",
        ),
        _ => return None,
    })
}

fn host_samples(text: &str) -> Vec<Endpoint> {
    let Ok((target, port)) = host_rule::read(text) else { return Vec::new() };
    let hosts = match target {
        Target::Any => vec![Host::Name("\0".to_owned())],
        Target::Name(name) => vec![Host::Name(name)],
        Target::Below(name) => vec![Host::Name(format!("\0.{name}"))],
        Target::Range(range) => vec![Host::Address(range.network()), Host::Address(range.broadcast())],
    };
    hosts.into_iter().map(|host| Endpoint { host, port: port.unwrap_or(0) }).collect()
}

fn command_sample(text: &str, layer: &Compiled) -> Option<Hits> {
    let mut words = command_rule::words(text, layer.anchors.home.as_deref()).ok()?;
    let is_open = words.len() > 1 && words.pop_if(|last| *last == STAR.to_string()).is_some();
    let arguments: Vec<_> =
        words.iter().map(Argument::literal).chain(is_open.then(Argument::anything)).collect();
    Some(layer.commands.hits(&Command::new(&arguments)?).0)
}
