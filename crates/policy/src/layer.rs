//! One named document, and its compiled form.

use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::commands::CommandRules;
use crate::hosts::HostRules;
use crate::lists::{Breadth, Catalogue, RuleId};
use crate::names::NameRules;
use crate::paths::{LinkTargets, PathRules};
use crate::{Block, Document, Finding, LoadError, Rule};

/// A document with the name that its verdicts carry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// Where the document came from; usually a file.
    pub name: String,
    /// The rules.
    pub document: Document,
}

impl Layer {
    /// Names a document.
    pub fn new(name: impl Into<String>, document: Document) -> Self {
        Self { name: name.into(), document }
    }
}

/// Where relative rules and `~/` rules start. Both are literal text, whatever characters they hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Anchors {
    pub(crate) root: Arc<Utf8Path>,
    pub(crate) home: Option<Utf8PathBuf>,
}

impl Anchors {
    /// Anchors at an absolute root, with no home: a `~/` rule will not load.
    pub fn new(root: impl AsRef<Utf8Path>) -> Self {
        Self { root: crate::paths::tidy(root.as_ref()).into(), home: None }
    }

    /// Sets the absolute folder that `~` stands for.
    #[must_use]
    pub fn with_home(self, home: impl AsRef<Utf8Path>) -> Self {
        Self { home: Some(crate::paths::tidy(home.as_ref())), ..self }
    }

    /// As [`with_home`](Self::with_home), for a host that may have none.
    #[must_use]
    pub fn with_optional_home(self, home: Option<impl AsRef<Utf8Path>>) -> Self {
        home.into_iter().fold(self, Self::with_home)
    }
}

/// Whether a grant that a layer does not mention is nothing, or no opinion.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Base,
    Narrowing,
}

#[derive(Debug)]
pub(crate) struct Compiled {
    pub(crate) source: Layer,
    pub(crate) anchors: Anchors,
    pub(crate) role: Role,
    pub(crate) rules: Vec<Rule>,
    pub(crate) paths: PathRules,
    pub(crate) hosts: HostRules,
    pub(crate) commands: CommandRules,
    pub(crate) tools: NameRules,
    pub(crate) env: NameRules,
}

impl Compiled {
    pub(crate) fn new(source: Layer, anchors: &Anchors, role: Role) -> Result<Self, LoadError> {
        if let Some(relative) =
            anchors.home.as_deref().into_iter().chain([&*anchors.root]).find(|path| !path.has_root())
        {
            return Err(LoadError::RelativeAnchor(relative.to_owned()));
        }
        let (compiled, findings) = Self::leniently(source, anchors, role, &LinkTargets::new());
        if findings.is_empty() {
            Ok(compiled)
        } else {
            Err(LoadError::Rules { layer: compiled.source.name, findings })
        }
    }

    /// Compiles the rules that can be read, and lists the others.
    pub(crate) fn leniently(
        source: Layer,
        anchors: &Anchors,
        role: Role,
        links: &LinkTargets,
    ) -> (Self, Vec<Finding>) {
        let document = &source.document;
        let unmentioned = if role == Role::Base { Breadth::Nothing } else { Breadth::NoOpinion };
        let mut catalogue = Catalogue::default();
        let env =
            Block { allow: document.env.as_ref().and_then(|env| env.allow.clone()), ..Block::default() };
        let compiled = Self {
            paths: PathRules::new(&mut catalogue, document.fs.as_ref(), unmentioned, anchors, links),
            hosts: HostRules::new(&mut catalogue, document.network.as_ref(), unmentioned),
            commands: CommandRules::new(
                &mut catalogue,
                document.proc.as_ref(),
                unmentioned,
                anchors.home.as_deref(),
            ),
            tools: NameRules::new(&mut catalogue, "tools", document.tools.as_ref(), Breadth::NoOpinion),
            env: NameRules::new(&mut catalogue, "env", Some(&env), unmentioned),
            rules: catalogue.rules,
            anchors: anchors.clone(),
            role,
            source,
        };
        (compiled, catalogue.faults)
    }

    #[inline]
    pub(crate) fn rule(&self, id: RuleId) -> Option<&Rule> {
        self.rules.get(id as usize)
    }
}
