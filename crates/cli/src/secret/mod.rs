//! Commands that store, list and remove secrets. None shows a value.

mod input;

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::process::ExitCode;

use bailiwick_host::secrets::{Owner, Store};
use camino::Utf8PathBuf;
use serde::Serialize;
use serde_json::json;

use crate::context::{Context, Failure, Outcome, note};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Store a secret, from standard input or a hidden prompt
    Set {
        #[command(flatten)]
        place: Place,
        /// The name that ${NAME} and `secrets:` refer to
        name: String,
        /// Taken only to be refused, since clap's own refusal would print it.
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Option<String>,
    },
    /// List the names of the secrets, and whose each is
    #[command(alias = "ls")]
    List(Place),
    /// Remove a secret
    #[command(alias = "rm")]
    Remove {
        #[command(flatten)]
        place: Place,
        /// Its name
        name: String,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Place {
    /// The account's secrets, which all of its workspaces read, instead of the workspace's
    #[arg(long)]
    account: bool,
}

impl Place {
    /// Nearest first.
    fn stores(&self, context: &Context) -> Result<Vec<(Owner, Store)>, Failure> {
        let (workspace, variables) = (crate::workspace::open(context)?, std::env::vars_os().collect());
        Ok(if self.account {
            vec![(Owner::Account, workspace.secret_store(Owner::Account, &variables)?)]
        } else {
            workspace.secret_stores(&variables)?
        })
    }

    fn store(&self, context: &Context) -> Result<(Owner, Store), Failure> {
        self.stores(context)?.into_iter().next().ok_or_else(|| Failure::new("there is no workspace here"))
    }
}

pub(crate) fn run(command: Command, context: &Context) -> Outcome {
    match command {
        Command::Set { name, value, .. } if value.is_some() || name.contains('=') => Err(Failure::usage(
            "a value on the command line stays in the shell's history; run `bailiwick secret set NAME`, and type the \
             value or pipe it in",
        )),
        Command::Set { place, name, .. } => set(&place, &name, context),
        Command::List(place) => list(&place, context),
        Command::Remove { place, name } => remove(&place, &name, context),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn set(place: &Place, name: &str, context: &Context) -> Result<(), Failure> {
    Store::check_name(name).map_err(Failure::usage)?;
    let (owner, store) = place.store(context)?;
    let new_key = store.key().path().filter(|key| !key.exists());
    let (replaced, file) = (store.set(name, &input::value(name)?)?, store.file());
    if let Some(key) = new_key {
        note(format_args!(
            "note: made the key {key}; keep a copy, since the secrets cannot be read without it"
        ));
    }
    context.print(
        &json!({ "name": name, "owner": owner, "file": file, "replaced": replaced }),
        format_args!("{} {name} in {file}\n", if replaced { "replaced" } else { "stored" }),
    )
}

#[derive(Serialize)]
struct Listed {
    name: String,
    owner: Owner,
    file: Utf8PathBuf,
    /// Whether a nearer store has the name too.
    shadowed: bool,
}

fn list(place: &Place, context: &Context) -> Result<(), Failure> {
    let (mut listed, mut seen) = (Vec::new(), BTreeSet::new());
    for (owner, store) in place.stores(context)? {
        for name in store.names()? {
            listed.push(Listed { shadowed: !seen.insert(name.clone()), name, owner, file: store.file() });
        }
    }
    listed.sort_by(|one, other| one.name.cmp(&other.name));
    let (width, mut text) = (seen.iter().map(|name| name.chars().count()).max().unwrap_or(0), String::new());
    for Listed { name, owner, shadowed, .. } in &listed {
        writeln!(text, "{name:width$}  {owner}{}", if *shadowed { " (shadowed)" } else { "" })?;
    }
    if listed.is_empty() {
        note("note: no secrets are stored; add one with `bailiwick secret set NAME`");
    }
    context.print(&listed, text)
}

fn remove(place: &Place, name: &str, context: &Context) -> Result<(), Failure> {
    let (owner, store) = place.store(context)?;
    if !store.remove(name)? {
        let hint = if owner == Owner::Account { "" } else { "; for one of the account's, add --account" };
        return Err(Failure::new(format!("the {owner} has no secret `{name}`{hint}")));
    }
    let file = store.file();
    context.print(
        &json!({ "name": name, "owner": owner, "file": file }),
        format_args!("removed {name} from {file}\n"),
    )
}
