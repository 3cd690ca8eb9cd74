//! From a manifest to a confined tool call: `cargo run -p quickstart`.

#![expect(clippy::print_stdout, reason = "the example shows each step")]

use bailiwick_capsule::{BoxError, Capsule, Guest, Kit, Sandboxed, Tool};
use bailiwick_host::confine;
use bailiwick_mount::{ApplyOptions, Mounter};
use bailiwick_resolve::{Inputs, Kind, Snapshot, Tier, Tiers};
use camino::Utf8Path;
use serde_json::json;

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../workspaces/quickstart");

fn main() -> Result<(), BoxError> {
    // This program is also its own tool process: the capsule starts it again, confined.
    if std::env::args().any(|word| word == "--guest") { guest() } else { host() }
}

fn host() -> Result<(), BoxError> {
    // Two tiers hold a manifest named `release-notes`, and the nearer one wins.
    let folder = Utf8Path::new(WORKSPACE).canonicalize_utf8()?;
    let tiers = Tiers::new().with(Tier::Org, folder.join("org")).with(Tier::Biome, folder.join("biome"));
    let ladder = Snapshot::open(&tiers)?;
    let ranking = ladder.namesakes(Kind::Manifest, "release-notes")?;
    let ranking: Vec<_> = ranking.iter().map(|manifest| manifest.tier().as_str()).collect();
    println!("resolve  release-notes: {}", ranking.join(" wins over "));

    // The manifest becomes a folder, the image. Applying the same plan again writes nothing.
    let scratch = tempfile::tempdir()?;
    let scratch = <&Utf8Path>::try_from(scratch.path())?;
    let mounter = Mounter::new(scratch.join("cache"));
    let plan = mounter.plan(&ladder.compose("release-notes")?.bind(&Inputs::new())?, &[])?;
    let apply = || mounter.apply(&plan, scratch.join("image"), &ApplyOptions::default());
    let (first, second) = (apply()?, apply()?);
    println!("apply    {:?}: key {:.12}", first.outcome, plan.key().to_string());
    let image = first.image;
    image.read_only().iter().for_each(|path| println!("           read-only  {path}"));
    image.writable().iter().for_each(|path| println!("           writable   {path}"));
    println!("again    {:?}: a cache hit", second.outcome);

    // The tool runs in a capsule, where the kernel holds it to the image's slots.
    let sandbox = confine::in_image(&image, None, &[], None, &|name: &str| std::env::var(name).ok())?;
    let capsule = Capsule::builder(sandbox.policy().clone());
    let launcher = Sandboxed::new(sandbox, std::env::current_exe()?).args(["--guest"]);
    let tool = Tool::new("file.write", json!({ "type": "object", "required": ["path", "text"] }));
    let capsule = capsule.kit(Kit::new(launcher, [tool])).build()?;
    for path in ["deliverables/notes.md", "references/kb/style/guide.md"] {
        match capsule.call("file.write", &json!({ "path": path, "text": "Search is twice as fast." })) {
            Ok(_) => println!("write    {path}: done"),
            Err(error) => println!("write    {path}: {error}"),
        }
        let text = std::fs::read_to_string(image.folder().join(path))?;
        println!("           it now begins {:?}", text.lines().next().unwrap_or_default());
    }
    Ok(())
}

#[derive(serde::Deserialize)]
struct File {
    path: String,
    text: String,
}

/// The tool checks nothing. Whatever stops it is the kernel.
fn guest() -> Result<(), BoxError> {
    Ok(Guest::new().tool("file.write", |file: File, _| Ok(std::fs::write(file.path, file.text)?)).serve()?)
}
