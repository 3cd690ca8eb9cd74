//! Prompts: Markdown with Handlebars, or Vue components.

mod catalogue;
mod markdown;
mod sfc;
mod template;
mod vue;

use std::sync::Arc;

use bailiwick_capsule::BoxError;
use serde_json::{Map, Value};

pub(super) use self::catalogue::Catalogue;
use self::template::Template;
use self::vue::Renderers;
pub(super) use self::vue::Vue;
use super::Error;
use super::edition::Edition;
use super::files::Derived;
use super::scope::Scope;

/// What an edition keeps from one rendering to the next.
#[derive(Default)]
pub(super) struct Prompts {
    catalogue: Derived<Catalogue>,
    renderers: Renderers,
}

impl Prompts {
    pub(super) fn forget_renderers(&self) {
        self.renderers.clear();
    }
}

fn catalogue(edition: &Edition) -> Result<Arc<Catalogue>, Error> {
    edition.prompts.catalogue.get(|| Catalogue::read(&edition.tools))
}

pub(super) fn render(scope: &Scope, name: &str, props: &Map<String, Value>) -> Result<String, Error> {
    let catalogue = catalogue(&scope.edition)?;
    render_file(scope, &catalogue, catalogue.find(name, &scope.edition.tools)?, props)
}

fn render_file(
    scope: &Scope,
    catalogue: &Arc<Catalogue>,
    prompt: &catalogue::Prompt,
    props: &Map<String, Value>,
) -> Result<String, Error> {
    if prompt.is_vue() {
        let html = scope.edition.prompts.renderers.render(scope, catalogue, &prompt.file, props)?;
        return markdown::from_html(&html).map_err(|error| Error::in_file(&prompt.file, error));
    }
    let edition = &scope.edition;
    let (text, missing) = template(scope, catalogue, prompt)?
        .render(props)
        .map_err(|error| Error::in_file(&prompt.file, error))?;
    for name in missing {
        let fix = "give it one, or write `\\{{` for literal braces";
        edition.common.notice(format_args!("warning: {}: `{{{{{name}}}}}` has no value; {fix}", prompt.file));
    }
    Ok(text)
}

fn template(scope: &Scope, catalogue: &Catalogue, prompt: &catalogue::Prompt) -> Result<Template, Error> {
    let read = |name: &str| -> Result<String, BoxError> {
        let part = if name == prompt.file {
            prompt
        } else {
            catalogue.find_from(prompt, name, &scope.edition.tools)?
        };
        if part.is_vue() {
            return Err(format!("`{name}` is a Vue prompt, and only Markdown can be a partial").into());
        }
        catalogue.text(part, scope.capsule.policy())
    };
    Template::read(prompt.file.as_str(), &read).map_err(|error| Error::in_file(&prompt.file, error))
}

/// The outcome of reading each Markdown prompt, and of compiling the Vue ones.
pub(super) fn check(scope: &Scope) -> Result<Vec<Result<(), Error>>, Error> {
    let catalogue = catalogue(&scope.edition)?;
    let (components, templates): (Vec<_>, Vec<_>) = catalogue.named().partition(|prompt| prompt.is_vue());
    let components: Vec<_> = components.iter().map(|prompt| prompt.file.clone()).collect();
    let compiled = Vue::of(&scope.edition).map(|vue| vue.compile(scope, &catalogue, &components).map(drop));
    let read = templates.iter().map(|prompt| template(scope, &catalogue, prompt).map(drop));
    Ok(read.chain(compiled).chain([catalogue.boot().map(drop)]).collect())
}

/// The prose of every tier's AGENTS.md, and then the boot file, or else the config's `identity`.
///
/// The boot file is given nothing of the request, and is the same for all. So it is rendered under the whole policy,
/// and a request that may read nothing still has the agent's identity.
pub(super) fn system(scope: &Scope) -> Result<String, Error> {
    let (catalogue, edition) = (catalogue(&scope.edition)?, &scope.edition);
    let own = match catalogue.boot()? {
        Some(boot) => {
            let mut whole = Scope::new(edition.clone(), scope.cancel.clone());
            (whole.is_boot, whole.server) = (true, scope.server.clone());
            render_file(&whole, &catalogue, boot, &edition.tools.config().identity)?
        }
        None => introduction(&edition.tools.config().identity),
    };
    let parts = catalogue.prose.iter().map(|prose| prose.trim()).chain([own.as_str()]);
    Ok(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"))
}

fn introduction(identity: &Map<String, Value>) -> String {
    let text = |key: &str| identity.get(key).and_then(Value::as_str);
    let name = text("name").map(|name| format!("You are {name}. ")).unwrap_or_default();
    (name + text("description").unwrap_or_default()).trim().to_owned()
}
