//! Rules that load, but do not do what their author meant.

mod misspelling;
mod samples;

use self::misspelling::misspelling;
use self::samples::{command_sample, samples};
use crate::commands::{base_name, without_version};
use crate::layer::{Compiled, Role};
use crate::lists::{Hits, List, Mark};
use crate::paths::LinkTargets;
use crate::{Anchors, Block, Document, Finding, FsBlock, Layer, Rule};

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
        findings.extend(rules.filter_map(|rule| linter.lint(rule)));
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
            layer.rules.iter().partition(|rule| rule.parts().1.exception);
        let mut with_rules: Vec<_> = rules.iter().map(|rule| (rule.key().block, rule.key().list)).collect();
        with_rules.dedup();
        let reopening =
            exceptions.into_iter().filter(|rule| rule.key().list.starts_with("deny")).take(64).collect();
        Self { layer, with_rules, reopening }
    }

    fn lint(&self, rule: &Rule) -> Option<Finding> {
        let (key, (text, Mark { list, exception: is_exception, .. })) = (rule.key(), rule.parts());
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
        if list == List::Deny && !is_exception {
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
        match (list, is_exception) {
            (List::Deny | List::DenyWrite, true) => Some(never(
                &format!(
                    "`{}` denies a folder above it, and an exception does not reopen what is inside one",
                    deny.text()
                ),
                "deny the folder's contents instead, as in `folder/*`",
            )),
            (List::DenyWrite, false) | (_, true) => None,
            (List::Escalate | List::EscalateWrite, _) => {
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
        let denials: Vec<_> = samples(rule, self.layer).iter().map(denial).collect::<Option<_>>()?;
        // The two ends of a range say nothing of its middle, unless one rule holds both.
        let first = denials
            .first()
            .filter(|&first| key.block != "network" || denials.iter().all(|other| other == first))?;
        let alone = self.as_only_grant(rule);
        let reopens = |exception: &&Rule| {
            let mut pairs = samples(exception, self.layer).into_iter().zip(samples(exception, &alone));
            pairs.any(|(whole, alone)| denial(&whole).is_none() && alone.holds(List::Grant).is_some())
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

    /// [`ANY_COMMAND`], and the same with each other spelling of a program that a grant uses, such as `.venv/bin/python3.12`.
    fn probes(&self) -> Vec<String> {
        let grants =
            self.layer.rules.iter().filter(|rule| (rule.key().block, rule.key().list) == ("proc", "allow"));
        let respelt = grants.filter_map(|rule| {
            let program = rule.text().split_whitespace().next()?;
            let name = without_version(base_name(program)).unwrap_or(base_name(program));
            let rest =
                ANY_COMMAND.split(',').find_map(|probe| probe.strip_prefix(name)?.strip_prefix(' '))?;
            (name != program).then(|| format!("{program} {rest}"))
        });
        ANY_COMMAND.split(',').map(str::to_owned).chain(respelt.take(64)).collect()
    }

    fn any_command(&self) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        for probe in self.probes() {
            let Some(hits) = command_sample(&probe, self.layer) else { continue };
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
