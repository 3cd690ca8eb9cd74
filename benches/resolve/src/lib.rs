//! The ladders that the benchmarks run on.

use std::error::Error;
use std::fs;

use bailiwick_resolve::{Memory, Tier, Tiers};
use camino::Utf8PathBuf;
use test_support::Scratch;

/// What a benchmark's set-up gives.
pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The numbers of resources that are tried.
pub const SIZES: [usize; 4] = [100, 1_000, 10_000, 100_000];

/// Five tiers that can be given a source, nearest first.
pub const TIERS: [Tier; 5] = [Tier::User, Tier::Project, Tier::Org, Tier::Biome, Tier::System];

/// The name of the resource with this number. One in ten has the name of its neighbour in the next tier.
pub fn name(number: usize) -> String {
    format!("service-{:06}-review", number + usize::from(number.is_multiple_of(10)))
}

/// The tier of the resource with this number.
pub fn tier(number: usize) -> Tier {
    TIERS.into_iter().cycle().nth(number % TIERS.len()).unwrap_or(Tier::System)
}

/// A manifest of about 500 bytes.
pub fn manifest(slug: &str) -> String {
    format!(
        "apiVersion: bailiwick/v1
kind: WorkspaceManifest
extends: primary-agent-base@1.0.0
metadata:
  slug: {slug}
  version: 1.0.0
  description: Reviews a change to one service, and writes down what could go wrong.
spec:
  inputs:
    tone: {{ type: string, default: plain, enum: [plain, strict] }}
  agent: {{ slug: reviewer, role: engineer, stage: review }}
  env:
    - {{ name: REVIEW_TONE, value: \"${{input.tone}}\" }}
  policy:
    proc: {{ allow: [\"git *\"], deny: [\"git push --force*\"] }}
"
    )
}

/// `count` manifests over five tiers in memory.
pub fn in_memory(count: usize) -> Tiers {
    TIERS.into_iter().fold(Tiers::new(), |tiers, each| {
        let add =
            |source: Memory, number| source.with(format!("manifests/{number}.yaml"), manifest(&name(number)));
        tiers.with_source(
            each,
            (0..count).filter(|number| tier(*number) == each).fold(Memory::new(each.as_str()), add),
        )
    })
}

/// Manifests in a temporary folder.
#[derive(Debug)]
pub struct OnDisk {
    /// The folder, which holds one for each tier.
    pub top: Utf8PathBuf,
    /// Those folders.
    pub tiers: Tiers,
    _scratch: Scratch,
}

impl OnDisk {
    /// `count` manifests over five tiers.
    pub fn new(count: usize) -> Outcome<Self> {
        let scratch = Scratch::default();
        let top = scratch.root().to_owned();
        let mut tiers = Tiers::new();
        for each in TIERS {
            fs::create_dir_all(top.join(each.as_str()).join("manifests"))?;
            tiers = tiers.with(each, top.join(each.as_str()));
        }
        for number in 0..count {
            fs::write(
                top.join(format!("{}/manifests/{number}.yaml", tier(number))),
                manifest(&name(number)),
            )?;
        }
        Ok(Self { top, tiers, _scratch: scratch })
    }
}
