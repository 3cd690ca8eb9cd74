//! Who would feel a change to a shared file.

use std::collections::BTreeMap;
use std::sync::Arc;

use bailiwick_manifest::{Located, Target};
use bailiwick_resolve::{Composition, Definition, Kind, Resource, Snapshot, Tier};
use serde::Serialize;

use super::{Error, Listing, Workspace};

/// The blast radius of one file.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Uses {
    /// The file: the account's if it has one of the name, else the most widely shared.
    #[serde(flatten)]
    pub subject: Listing,
    /// Who gets this very file.
    pub used_by: Vec<User>,
    /// The other files of its name, and who gets those instead.
    pub overrides: Vec<Override>,
    /// Those whose files have errors, so that what they use is not known.
    pub unknown: Vec<User>,
}

/// An agent, a manifest, a flow or an eval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct User {
    /// The workspace's folder name.
    pub workspace: String,
    /// What it is.
    pub kind: Kind,
    /// Its name.
    pub name: String,
}

/// A nearer copy of a shared file.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Override {
    /// The workspace that it was found from.
    pub workspace: String,
    /// Where it lives.
    pub tier: Tier,
    /// Its file.
    pub path: String,
    /// Who gets it.
    pub used_by: Vec<User>,
}

/// One file of the name that is asked about.
struct Namesake {
    resource: Arc<Resource>,
    workspace: String,
    used_by: Vec<User>,
}

#[derive(Default)]
struct Survey {
    copies: BTreeMap<String, Namesake>,
    unknown: Vec<User>,
}

impl Workspace {
    /// Who uses the resource `name`, in every workspace of the account, and where a nearer copy overrides it.
    ///
    /// # Errors
    /// If no workspace has the name on its ladder.
    pub fn uses(&self, kind: Kind, name: &str) -> Result<Uses, Error> {
        let mut survey = Survey::default();
        for workspace in self.siblings()? {
            survey.add(
                workspace.root().file_name().unwrap_or_default(),
                &workspace.snapshot()?,
                kind,
                name,
            )?;
        }
        let sharing = |Namesake { resource, workspace, .. }: &Namesake| {
            let (tier, is_here) = (resource.tier(), Some(workspace.as_str()) == self.root().file_name());
            (
                tier == Tier::Org,
                tier != Tier::System,
                tier,
                resource.module().is_none(),
                is_here,
                resource.version().cloned(),
            )
        };
        let mut others: Vec<_> = survey.copies.into_values().collect();
        let widest = others.iter().enumerate().max_by_key(|(_, copy)| sharing(copy)).map(|(index, _)| index);
        let Some(subject) = widest.map(|index| others.remove(index)) else {
            return Err(self.snapshot()?.missing(kind, name).into());
        };
        let is_override = |copy: &Namesake| {
            !kind.accumulates()
                && (copy.resource.tier() < subject.resource.tier() || !copy.used_by.is_empty())
        };
        let overrides =
            others.into_iter().filter(is_override).map(|Namesake { resource, workspace, used_by }| {
                Override { workspace, tier: resource.tier(), path: resource.file(), used_by }
            });
        Ok(Uses {
            overrides: overrides.collect(),
            subject: Listing::new(&subject.resource),
            used_by: subject.used_by,
            unknown: survey.unknown,
        })
    }
}

type Found<T> = Result<T, bailiwick_resolve::Error>;

impl Survey {
    fn add(&mut self, workspace: &str, ladder: &Snapshot, kind: Kind, name: &str) -> Found<()> {
        let agents = ladder.winners(Kind::Agent)?;
        for ladder in
            agents.iter().filter_map(|agent| ladder.ladder_of(agent).ok()).chain([ladder.with_shared()])
        {
            ladder.namesakes(kind, name)?.into_iter().for_each(|resource| _ = self.copy(workspace, resource));
        }
        for user_kind in [Kind::Agent, Kind::Manifest, Kind::Flow, Kind::Eval] {
            for resource in
                ladder.winners(user_kind)?.into_iter().filter(|resource| resource.tier() != Tier::System)
            {
                let user = User {
                    workspace: workspace.to_owned(),
                    kind: user_kind,
                    name: resource.name().to_owned(),
                };
                let Ok(mut used) = used_by(ladder, resource, kind, name) else {
                    self.unknown.push(user);
                    continue;
                };
                used.retain(|each| {
                    each.kind() == kind && each.name() == name && !Arc::ptr_eq(each, resource)
                });
                for each in used {
                    let users = &mut self.copy(workspace, &each).used_by;
                    users.extend((users.last() != Some(&user)).then(|| user.clone()));
                }
            }
        }
        Ok(())
    }

    fn copy(&mut self, workspace: &str, resource: &Arc<Resource>) -> &mut Namesake {
        let unused = || Namesake {
            resource: Arc::clone(resource),
            workspace: workspace.to_owned(),
            used_by: Vec::new(),
        };
        self.copies.entry(resource.file()).or_insert_with(unused)
    }
}

/// What `user` gets, which includes all that it gets of the given kind and name.
fn used_by(ladder: &Snapshot, user: &Arc<Resource>, kind: Kind, name: &str) -> Found<Vec<Arc<Resource>>> {
    let mut used = Vec::new();
    for (kind, name) in named_by(user.definition()?) {
        used.extend(ladder.lookup(kind, &name)?.cloned());
    }
    match user.kind() {
        Kind::Manifest => used.extend(in_image(ladder, &ladder.compose_manifest(user)?, kind, name)?),
        Kind::Agent => {
            let agent = ladder.agent_from(user)?;
            used.extend(in_image(&agent.ladder, &ladder.compose_agent(user)?, kind, name)?);
            match kind {
                Kind::Knowledge | Kind::Memory | Kind::Prompt | Kind::Script | Kind::Module => {
                    used.extend(agent.ladder.lookup(kind, name)?.cloned());
                }
                Kind::Skill => used.extend(agent.skills().into_iter().cloned()),
                _ => used.extend(agent.tools.into_iter().map(|tool| tool.resource)),
            }
        }
        _ => {}
    }
    Ok(used)
}

fn in_image(
    ladder: &Snapshot,
    composition: &Composition,
    kind: Kind,
    name: &str,
) -> Found<Vec<Arc<Resource>>> {
    let mut used = composition.lineage().to_vec();
    if kind.accumulates() {
        used.extend(ladder.namesakes(kind, name)?.into_iter().cloned());
    }
    used.extend(ladder.lookup(Kind::Template, "agents-md")?.cloned());
    for (_, mention) in composition.mentions().into_iter().filter(|(of, _)| *of == kind) {
        // A manifest names a knowledge space, and gets each file in it.
        if mention.name == name || (kind == Kind::Knowledge && name.split('/').next() == Some(&mention.name))
        {
            used.extend(ladder.lookup_pinned(kind, name, &mention.pin)?.cloned());
        }
    }
    Ok(used)
}

/// The agents and flows that a Markdown file names.
pub(super) fn named_by(definition: &Definition) -> Vec<(Kind, Located<String>)> {
    let of = |kind| move |name: &Located<String>| (kind, name.clone());
    match definition {
        Definition::Agent(agent) => agent.agents.iter().map(of(Kind::Agent)).collect(),
        Definition::Eval(eval) => {
            eval.agent.iter().map(of(Kind::Agent)).chain(eval.flow.iter().map(of(Kind::Flow))).collect()
        }
        Definition::Flow(flow) => {
            let targets = flow.steps.iter().map(|step| {
                let (kind, name) = match &step.target.value {
                    Target::Agent(name) => (Kind::Agent, name),
                    Target::Flow(name) => (Kind::Flow, name),
                };
                (kind, Located { value: name.clone(), origin: step.target.origin.clone() })
            });
            let stand_ins = flow.steps.iter().flat_map(|step| &step.on_fail).map(of(Kind::Agent));
            targets.chain(stand_ins).chain(flow.after.iter().map(of(Kind::Flow))).collect()
        }
        _ => Vec::new(),
    }
}
