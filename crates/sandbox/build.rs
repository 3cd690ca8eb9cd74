//! Compiles `init/` into the small static program that the library embeds, with nothing but the compiler and
//! linker that Cargo already uses.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=init");
    println!("cargo::rustc-check-cfg=cfg(confines)");
    let confines = env::var("CARGO_CFG_TARGET_OS")? == "linux"
        && env::var("CARGO_CFG_TARGET_POINTER_WIDTH")? == "64"
        && env::var("CARGO_CFG_TARGET_ENDIAN")? == "little"
        && matches!(env::var("CARGO_CFG_TARGET_ARCH")?.as_str(), "x86_64" | "aarch64");
    if !confines {
        return Ok(());
    }
    println!("cargo::rustc-cfg=confines");

    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["init/main.rs", "--crate-name=init", "--edition=2024", "--target", &env::var("TARGET")?]);
    rustc.arg("-o").arg(Path::new(&env::var("OUT_DIR")?).join("init"));
    for option in [
        "opt-level=s",
        "lto",
        "panic=abort",
        "strip=symbols",
        "relocation-model=static",
        "link-arg=-nostdlib",
        "link-arg=-static",
    ] {
        rustc.args(["-C", option]);
    }
    if env::var("CARGO_CFG_TARGET_ENV")? == "musl" {
        // Or rustc would add musl's own entry point.
        rustc.arg("-Clink-self-contained=no");
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if rustc.status()?.success() { Ok(()) } else { Err("cannot compile the sandbox's init".into()) }
}
