//! What a reference resolves to: a manifest with its bases.

use std::sync::Arc;

use bailiwick_manifest::{
    Diagnostic, Faults, Inputs, Located, Manifest, Merged, Pin, Reference, Report, STAND_IN,
};

use crate::error::Gathered;
use crate::{Bound, Error, Kind, Resource, Snapshot};

/// What an agent that names no manifest composes with.
const DEFAULT_BASE: &str = "primary-agent-base";
const MAX_BASES: usize = 64;

/// A manifest with its bases, ready for a caller's inputs.
#[derive(Debug, Clone)]
pub struct Composition {
    pub(crate) snapshot: Snapshot,
    pub(crate) lineage: Vec<Arc<Resource>>,
    pub(crate) merged: Merged,
    /// The agent, if the reference named it rather than a manifest.
    pub(crate) agent: Option<Arc<Resource>>,
}

impl Snapshot {
    /// Composes the manifest that `reference` names, or else the agent.
    ///
    /// # Errors
    /// If there is neither, or a file that is needed has errors.
    pub fn compose(&self, reference: &str) -> Result<Composition, Error> {
        let Reference { name, pin } = reference.parse()?;
        match self.find(Kind::Manifest, &name, &pin) {
            Err(Error::NotFound { kind, reference, mut fix }) if pin == Pin::Any => {
                if let Some(agent) = self.lookup(Kind::Agent, &name)? {
                    return self.compose_agent(agent);
                }
                if let (None, Some(meant)) =
                    (self.nearest_name(kind, &name), self.nearest_name(Kind::Agent, &name))
                {
                    fix = format!("did you mean the agent `{meant}`?");
                }
                Err(Error::NotFound { kind, reference, fix })
            }
            found => self.compose_manifest(found?),
        }
    }

    /// Composes an agent with the manifest that it names, or else with `primary-agent-base`.
    ///
    /// # Errors
    /// If that manifest is missing, or a file that is needed has errors.
    pub fn compose_agent(&self, agent: &Arc<Resource>) -> Result<Composition, Error> {
        let manifest = match &agent.get::<bailiwick_manifest::Agent>()?.manifest {
            Some(named) => self
                .find(Kind::Manifest, &named.name, &named.pin)
                .map_err(|error| Faults(error.at(&named.origin)))?,
            None => self.find(Kind::Manifest, DEFAULT_BASE, &Pin::Any)?,
        };
        Ok(Composition { agent: Some(Arc::clone(agent)), ..self.compose_manifest(manifest)? })
    }

    /// Composes one manifest, whether or not it wins its name.
    ///
    /// # Errors
    /// If a base is missing, the bases form a cycle, or one of the files has errors.
    pub fn compose_manifest(&self, resource: &Arc<Resource>) -> Result<Composition, Error> {
        let manifest = resource.get::<Manifest>()?;
        let (mut lineage, mut bases) = (vec![Arc::clone(resource)], Vec::<Arc<Manifest>>::new());
        let mut child = resource;
        while let Some(extends) = bases.last().unwrap_or(&manifest).extends() {
            let base = self.base_of(child, extends).map_err(|error| Faults(error.at(&extends.origin)))?;
            if lineage.len() > MAX_BASES {
                let message = format!("this chain of bases is longer than {MAX_BASES}");
                return Err(extends.origin.error("too-deep", message, "merge some of them").into());
            }
            if lineage.iter().any(|earlier| Arc::ptr_eq(earlier, base)) {
                let names: Vec<_> = lineage.iter().chain([base]).map(|each| each.name()).collect();
                let message = format!("`extends` forms a cycle: {}", names.join(" -> "));
                return Err(extends
                    .origin
                    .error("extends-cycle", message, "remove `extends` from one of them")
                    .into());
            }
            bases.push(base.get()?);
            lineage.push(Arc::clone(base));
            child = base;
        }
        Ok(Composition {
            snapshot: self.clone(),
            lineage,
            merged: Merged::new(manifest, bases)?,
            agent: None,
        })
    }

    /// A manifest's own slug means the one that it shadows; or, pinned exactly, another version beside it.
    fn base_of(
        &self,
        child: &Resource,
        Reference { name, pin }: &Reference,
    ) -> Result<&Arc<Resource>, Error> {
        self.find_where(Kind::Manifest, name, pin, |other| {
            let is_beside = matches!(pin, Pin::Exact(_))
                && other.place.rank() == child.place.rank()
                && !std::ptr::eq(other, child);
            name != child.name() || other.place.rank() > child.place.rank() || is_beside
        })
    }
}

impl Composition {
    /// The manifest, then each of its bases.
    pub fn lineage(&self) -> &[Arc<Resource>] {
        &self.lineage
    }

    /// The merged manifest: its declared inputs, and each value with its file and line.
    pub fn merged(&self) -> &Merged {
        &self.merged
    }

    /// Reads command-line values by their inputs' declared types: a list as JSON or with commas.
    ///
    /// # Errors
    /// If a name is given twice. A value that does not fit is refused by [`Composition::bind`].
    pub fn parse_inputs(&self, pairs: &[(String, String)]) -> Result<Inputs, Error> {
        let mut inputs = Inputs::new();
        for (name, text) in pairs {
            let declared = self.merged.inputs().find(|(declared, _)| declared == name);
            let value = declared.map_or_else(|| text.as_str().into(), |(_, input)| input.kind.parse(text));
            if inputs.insert(name.clone(), value).is_some() {
                let (message, fix) =
                    (format!("the input `{name}` is given twice"), "give it once; write a list with commas");
                return Err(self.merged.manifest().origin().error("invalid-input", message, fix).into());
            }
        }
        Ok(inputs)
    }

    /// Binds a caller's inputs, and resolves all that the result names.
    ///
    /// # Errors
    /// With every input that does not fit; or else every name that is missing and every ceiling that is broken.
    pub fn bind(&self, inputs: &Inputs) -> Result<Bound, Error> {
        Bound::new(self, self.merged.bind(inputs)?)
    }

    /// Binds without a caller, as [`Merged::rehearse`] does. The diagnostics are the warnings, and the faults that
    /// binding would meet whatever the caller passed. There is no value if a name depends on an input.
    pub fn rehearse(&self) -> Report<Bound> {
        let (spec, mut faults) = self.merged.rehearse();
        let mut gathered = Gathered::default();
        let bound = gathered.keep(self.merged.manifest().origin(), Bound::new(self, spec));
        let is_certain = |fault: &Diagnostic| !fault.message.contains(STAND_IN) && fault.code != "unenforced";
        faults.extend(gathered.0.into_iter().filter(is_certain));
        Report::new(bound, faults)
    }

    /// The templates, skills, knowledge spaces, deliverable spec and agent that the manifest names, where no caller
    /// can change the name.
    pub fn mentions(&self) -> Vec<(Kind, Located<Reference>)> {
        let (spec, _) = self.merged.rehearse();
        let mut all = Vec::new();
        let mut add = |kind, text: Option<&String>, origin: &bailiwick_manifest::Origin| {
            let value =
                text.and_then(|text| text.parse::<Reference>().ok()).filter(|it| !it.name.contains(STAND_IN));
            all.extend(value.map(|value| (kind, Located { value, origin: origin.clone() })));
        };
        spec.seed_files.iter().for_each(|seed| add(Kind::Template, seed.template.as_ref(), &seed.origin));
        spec.skills.iter().for_each(|skill| add(Kind::Skill, Some(&skill.to_string()), &skill.origin));
        spec.mounts
            .values()
            .flat_map(|mount| &mount.spaces)
            .for_each(|space| add(Kind::Knowledge, Some(space), &space.origin));
        if let Some(agent) = &spec.agent {
            add(Kind::Agent, Some(&agent.slug), &agent.origin);
            add(Kind::DeliverableSpec, agent.deliverable_spec_ref.as_ref(), &agent.origin);
        }
        all
    }
}
